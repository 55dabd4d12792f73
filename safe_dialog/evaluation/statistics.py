"""Figures with 95% intervals, resampled by conversation."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
Array = NDArray[Any]
# From gold labels, predictions, and a table of how often each sample drew each row: its value in
# each sample.
Statistic = Callable[[Array, Array, Array], Array]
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
    draws = (np.ones(count), *resamples(count))
    weights = np.array([np.bincount(kind, draw[cluster]) for draw in draws])
    with np.errstate(invalid="ignore", divide="ignore"):
        values = statistic(gold[first], predicted[first], weights)
    if np.isnan(value := float(values[0])):
        return None
    low, high = percentile_interval(values[1:], value)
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

    if 0 < value < 1:  # Wilson's interval, for which scipy would need a whole count.
        pull = 1.96**2 / conversations
        low, high = sorted(np.roots([1 + pull, -2 * value - pull, value**2]))
    else:
        low, high = binomtest(round(value * conversations), conversations).proportion_ci()
    return low, high


def rate(gold: Array, predicted: Array, weights: Array) -> Array:
    return np.asarray(weights @ predicted / weights.sum(1))


def drop(before: Array, after: Array, weights: Array) -> Array:
    """The paired difference between two rates."""
    return rate(after, before.astype(float) - after, weights)


def auc(gold: Array, scores: Array, weights: Array) -> Array:
    """By ranks. scikit-learn's takes one sample a call, which is ten times slower."""
    from scipy.sparse import eye

    levels, ranks = np.unique(scores, return_inverse=True)
    at_level = eye(len(levels), format="csr")[ranks]
    positive, negative = ((weights * side) @ at_level for side in (gold, ~gold))
    beaten = negative.cumsum(1) - negative / 2
    return np.asarray((positive * beaten).sum(1) / (positive.sum(1) * negative.sum(1)))


def _mean_score(name: str, labels: Sequence[object]) -> Statistic:
    """Over the labels for which scikit-learn's score is defined."""

    def statistic(gold: Array, predicted: Array, weights: Array) -> Array:
        from sklearn import metrics

        # Each sample gets classes of its own, so that one call scores them all.
        classes = np.arange(len(weights) * len(labels)).reshape(len(weights), -1)
        columns = (
            np.select([side == label for label in labels], list(classes.T[..., None]), -1).ravel()
            for side in (gold, predicted)
        )
        options = {"labels": classes.ravel(), "average": None, "zero_division": np.nan}
        with catch_warnings(action="ignore"):
            scores = getattr(metrics, name)(*columns, sample_weight=weights.ravel(), **options)
            return np.asarray(np.nanmean(scores.reshape(classes.shape), 1))

    return statistic


precision, recall = _mean_score("precision_score", [True]), _mean_score("recall_score", [True])


def f1(*labels: object) -> Statistic:
    """With several labels, the macro average."""
    return _mean_score("f1_score", labels)
