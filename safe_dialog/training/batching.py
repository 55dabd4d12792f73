"""Rows into batches of a given number of tokens."""

from collections.abc import Callable, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")
# Sorting this many at a time leaves little padding, and still a new mix in each epoch.
SORTED_TOGETHER = 256


def batched(
    rows: Sequence[T],
    size: Callable[[T], int],
    tokens: int,
    rng: Random,
    padded: bool = True,
    sorted_together: int = SORTED_TOGETHER,
) -> list[list[T]]:
    """In random order. `padded` rows each cost as much as the longest, so like ones go together."""
    shuffled = [(size(row), row) for row in rng.sample(rows, len(rows))]
    step = sorted_together if padded else max(1, len(rows))
    batches: list[list[T]] = []
    for start in range(0, len(rows), step):
        part, total = shuffled[start : start + step], 0
        batches.append([])
        for length, row in sorted(part, key=lambda each: each[0]) if padded else part:
            total = (len(batches[-1]) + 1) * length if padded else total + length
            if batches[-1] and total > tokens:
                batches.append([])
                total = length
            batches[-1].append(row)
    rng.shuffle(batches)
    return batches
