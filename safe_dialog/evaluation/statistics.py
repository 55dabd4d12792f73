"""Figures with 95% intervals, resampled by conversation."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
Array = NDArray[Any]
# From gold labels, predictions, and the number of times that each row was drawn.
Statistic = Callable[[Array, Array, Array], float]
# Its conversation, its gold label, and the prediction.
Row = tuple[Hashable, Any, Any]


@dataclass(frozen=True)
class Measure:
    name: str
    value: float
    low: float
    high: float
    n: int


@dataclass
class Section:
    title: str
    measures: list[Measure] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, name: str, statistic: Statistic, rows: Sequence[Row]) -> None:
        """A figure that the rows don't define, such as the AUC of one class, is left out."""
        if rows and (found := measure(name, statistic, rows)):
            self.measures.append(found)


def measure(name: str, statistic: Statistic, rows: Sequence[Row]) -> Measure | None:
    numbers: dict[Hashable, int] = {}
    cluster = np.array([numbers.setdefault(row[0], len(numbers)) for row in rows])
    gold, predicted = (np.array([row[column] for row in rows]) for column in (1, 2))
    count = len(numbers)
    # Rows that are alike are scored as one, with their weights summed.
    _, first, kind = np.unique(np.rec.fromarrays([gold.astype(str), predicted]), True, True)
    gold, predicted = gold[first], predicted[first]
    with np.errstate(invalid="ignore", divide="ignore"):
        value = statistic(gold, predicted, np.bincount(kind).astype(float))
        if np.isnan(value):
            return None
        weights = (np.bincount(kind, draw[cluster]) for draw in resamples(count))
        resampled = [statistic(gold, predicted, each) for each in weights]
    low, high = percentile_interval(np.array(resampled), value)
    # Resampling only ever adds to a calibration error, so its interval could miss the value.
    low, high = min(low, value), max(high, value)
    if statistic is rate and value in (0, 1):
        low, high = binomial_interval(value, count)
    return Measure(name, round(value, 4), round(float(low), 4), round(float(high), 4), len(rows))


def resamples(groups: int) -> Array:
    """The bootstrap: how often each group is drawn, in each resample."""
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)


def percentile_interval(resampled: Array, value: float) -> tuple[float, float]:
    finite = resampled[np.isfinite(resampled)]
    low, high = np.quantile(finite, [0.025, 0.975]) if len(finite) else (value, value)
    return low, high


def binomial_interval(value: float, conversations: int) -> tuple[float, float]:
    """For a rate that every resample repeats, which is no certainty."""
    from scipy.stats import binomtest

    found = binomtest(round(value * conversations), conversations).proportion_ci()
    return min(found.low, value), max(found.high, value)


def rate(gold: Array, predicted: Array, weights: Array) -> float:
    return float(weights @ predicted / weights.sum())


def drop(before: Array, after: Array, weights: Array) -> float:
    """The paired difference between two rates."""
    return rate(after, before, weights) - rate(before, after, weights)


def _scored(name: str, **options: Any) -> Statistic:
    def statistic(gold: Array, predicted: Array, weights: Array) -> float:
        from sklearn import config_context, metrics

        with config_context(skip_parameter_validation=True), catch_warnings(action="ignore"):
            return float(getattr(metrics, name)(gold, predicted, sample_weight=weights, **options))

    return statistic


precision = _scored("precision_score", zero_division=np.nan)
recall = _scored("recall_score", zero_division=np.nan)
auc = _scored("roc_auc_score")


def macro_f1(labels: Sequence[object]) -> Statistic:
    """Over the labels that are present or predicted."""
    score = _scored("f1_score", labels=range(len(labels)), average="macro", zero_division=np.nan)

    def numbered(values: Array) -> Array:
        return np.select([values == label for label in labels], range(len(labels)), -1)

    return lambda gold, predicted, weights: score(numbered(gold), numbered(predicted), weights)


def f1(label: object) -> Statistic:
    return macro_f1([label])
