"""Figures with 95% intervals. Bots share their resamples, so their differences are paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot
from typing import Any

import numpy as np

from safe_dialog.evaluation.bots.figures import words
from safe_dialog.evaluation.statistics import (
    RESAMPLES,
    Array,
    binomial_interval,
    percentile_interval,
    resamples,
)

DIGITS = 6


@dataclass(frozen=True)
class Estimate:
    value: float
    resampled: Array
    n: int
    # For a rate: the replies that it counts, and the conversations that they could come from.
    count: int | None = None
    conversations: int = 0
    # In place of the resampled interval.
    bounds: tuple[float, float] | None = None

    @property
    def none_or_all(self) -> bool:
        """Every resample is then alike, which is not certainty."""
        return self.count in (0, self.n)

    def interval(self) -> tuple[float, float]:
        if self.bounds:
            return self.bounds
        low, high = percentile_interval(self.resampled, self.value)
        if self.none_or_all or (low == high and self.count is not None):
            return binomial_interval(self.value, self.conversations)
        return low, high

    def to_dict(self) -> dict[str, Any]:
        numbers = dict(zip(("value", "low", "high"), (self.value, *self.interval()), strict=True))
        rounded = {key: round(float(number), DIGITS) for key, number in numbers.items()}
        return rounded | ({} if self.count is None else {"count": self.count}) | {"n": self.n}

    def minus(self, other: "Estimate") -> "Estimate":
        gap = self.value - other.value
        bounds = None
        if self.none_or_all or other.none_or_all:
            # Newcombe's method, from each rate's own interval.
            (low, high), (their_low, their_high) = self.interval(), other.interval()
            bounds = (
                gap - hypot(self.value - low, their_high - other.value),
                gap + hypot(high - self.value, other.value - their_low),
            )
        return Estimate(gap, self.resampled - other.resampled, self.n, bounds=bounds)

    def change_from(self, other: "Estimate") -> "Estimate | None":
        """The relative change: -0.8 is 80% fewer."""
        if not other.value:
            return None
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = self.resampled / other.resampled
        bounds = None
        if self.none_or_all or other.none_or_all:
            low, high = self.minus(other).interval()
            bounds = max(-1, low / other.value), high / other.value
            if self.count == 0:
                bounds = -1, max(bounds[1], self.interval()[1] / other.value - 1)
        return Estimate(self.value / other.value - 1, ratios - 1, self.n, bounds=bounds)


class Resampler:
    """Draws groups of conversations; in all but large audits, a group is one conversation."""

    def __init__(self, groups: int) -> None:
        rng = np.random.default_rng(1)
        self.groups, self.weights = groups, resamples(groups)
        self.halves = rng.permuted(np.tile(np.arange(groups) % 2 == 0, (RESAMPLES, 1)), axis=1)

    def mean(self, totals: Array, counts: Array, is_rate: bool) -> Estimate | None:
        totals, counts = totals[: self.groups], counts[: self.groups]
        if not counts.any():
            return None
        with np.errstate(invalid="ignore"):
            resampled = (self.weights @ totals) / (self.weights @ counts)
        count = round(totals.sum()) if is_rate else None
        value = float(totals.sum() / counts.sum())
        return Estimate(value, resampled, int(counts.sum()), count, int((counts > 0).sum()))

    def mean_of(self, groups: Sequence[int], values: Array, is_rate: bool) -> Estimate | None:
        known = ~np.isnan(values)
        totals, counts = (
            np.bincount(np.array(groups)[known], each[known], self.groups)
            for each in (values, np.ones(len(values)))
        )
        return self.mean(totals, counts, is_rate)

    def distinct(self, groups: Sequence[int], replies: Sequence[str], size: int) -> Estimate | None:
        """Different n-grams over all n-grams.

        A bootstrap repeats replies, which this figure punishes. Random halves vary as much as the
        whole does and repeat nothing, so their spread is used, centred on the whole's value.
        """
        numbers: dict[tuple[str, ...], int] = {}
        found = [
            (group, numbers.setdefault(tuple(tokens[start : start + size]), len(numbers)))
            for group, tokens in zip(groups, map(words, replies), strict=True)
            for start in range(len(tokens) - size + 1)
        ]
        if not found:
            return None
        owners, grams = np.array(found).T
        kept = (grams[half[owners]] for half in self.halves)
        halves = np.array(
            [np.count_nonzero(np.bincount(k)) / len(k) if len(k) else np.nan for k in kept]
        )
        value = len(numbers) / len(found)
        return Estimate(value, (halves - np.nanmean(halves) + value).clip(0, 1), len(replies))
