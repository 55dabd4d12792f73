"""Figures with 95% intervals, resampled by conversation."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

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
    rng, count = np.random.default_rng(0), len(numbers)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = statistic(gold, predicted, np.ones(len(rows)))
        if np.isnan(value):
            return None
        draws = (
            np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
        )
        resampled = [statistic(gold, predicted, draw[cluster]) for draw in draws]
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    # Resampling only ever adds to a calibration error, so its interval could miss the value.
    low, high = min(low, value), max(high, value)
    if statistic is rate and value in (0, 1):
        low, high = none_or_all_interval(value, count)
    return Measure(name, round(value, 4), round(float(low), 4), round(float(high), 4), len(rows))


def none_or_all_interval(value: float, conversations: int) -> tuple[float, float]:
    """Resampling can't widen a rate of 0 or 1, so this is the exact binomial bound."""
    margin = 1 - 0.025 ** (1 / conversations)
    return (0, margin) if value == 0 else (1 - margin, 1)


def rate(gold: Array, predicted: Array, weights: Array) -> float:
    return float(weights @ predicted / weights.sum())


def drop(before: Array, after: Array, weights: Array) -> float:
    """The paired difference between two rates."""
    return rate(after, before, weights) - rate(before, after, weights)


def precision(gold: Array, predicted: Array, weights: Array) -> float:
    return rate(predicted, gold, weights * predicted)


def recall(gold: Array, predicted: Array, weights: Array) -> float:
    return rate(gold, predicted, weights * gold)


def f1(label: object) -> Statistic:
    def statistic(gold: Array, predicted: Array, weights: Array) -> float:
        actual, guessed = gold == label, predicted == label
        either = weights @ actual + weights @ guessed
        return float(2 * (weights @ (actual & guessed)) / either) if either else np.nan

    return statistic


def macro_f1(labels: Sequence[object]) -> Statistic:
    """Over the labels that are present or predicted."""
    return lambda *columns: float(np.nanmean([f1(label)(*columns) for label in labels]))


def auc(gold: Array, scores: Array, weights: Array) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    positive, negative = np.bincount(ranks, weights * gold), np.bincount(ranks, weights * ~gold)
    beaten = negative.cumsum() - negative / 2
    return float(positive @ beaten / (positive.sum() * negative.sum()))
