"""Ways to choose a threshold from pairs of a label and a probability."""

import logging

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from safe_dialog.zoo.names import PRESETS

logger = logging.getLogger(__name__)

# Presets whose thresholds are nearer than this are one preset in effect.
LEAST_GAP = 0.03
GRID = np.arange(0.05, 0.96, 0.01).round(2)


def best_threshold(pairs: list[tuple[float, float]], beta: float = 1.0) -> float:
    """The threshold with the best F-beta, smoothed so that one lucky row doesn't decide."""
    if len({label >= 0.5 for label, _ in pairs}) < 2:
        return 0.5
    labels, probabilities = map(np.array, zip(*pairs, strict=True))
    truth, flagged = labels >= 0.5, probabilities >= GRID[:, None]
    scores = (flagged & truth).sum(1) / (beta**2 * truth.sum() + flagged.sum(1))
    return _best_smoothed(scores)


def half_the_best_f1(pairs: list[tuple[float, float]]) -> float:
    """Best for calibrated probabilities (Lipton et al., 2014), and steadier than dev's own peak."""
    labels, probabilities = map(np.array, zip(*pairs, strict=True))
    return round(float(f1_score(labels >= 0.5, probabilities >= best_threshold(pairs))) / 2, 2)


def cheapest(pairs: list[tuple[float, float]], cost: float) -> float:
    """The threshold with the least of: the share of bad passed, and `cost` times good lost."""
    labels, probabilities = map(np.array, zip(*pairs, strict=True))
    bad, flagged = labels >= 0.5, probabilities >= GRID[:, None]
    return _best_smoothed(flagged[:, bad].mean(1) - cost * flagged[:, ~bad].mean(1))


def _best_smoothed(scores: NDArray[np.float64]) -> float:
    smoothed = np.convolve(np.pad(scores, 4, mode="edge"), np.ones(9), mode="valid")
    return float(GRID[smoothed.argmax()])


def presets_apart(strict: float, balanced: float, lenient: float) -> dict[str, float]:
    """Few or easy labels give every cost one threshold, and the budget can raise `balanced`."""
    if alike := [
        n
        for n, gap in (("strict", balanced - strict), ("lenient", lenient - balanced))
        if gap < LEAST_GAP
    ]:
        logger.warning(
            "The dev labels don't set %s apart from balanced. Such a preset is placed a quarter "
            "of the way to the end of the scale; to measure one, use `safe-dialog tune`.",
            " or ".join(alike),
        )
    strict = round(3 * balanced / 4, 2) if "strict" in alike else strict
    lenient = max(lenient, round((3 * balanced + 1) / 4, 2))
    return dict(zip(PRESETS, (strict, balanced, lenient), strict=True))
