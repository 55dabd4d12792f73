"""The thresholds that pass the fewest bad answers, within a budget of good ones lost."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from safe_dialog.classifiers.classifier import REASONS
from safe_dialog.errors import InputError
from safe_dialog.evaluation.tuning.sample import Sample

GRID = [*(np.arange(5, 100) / 100).tolist(), 0.995, 0.999, 1.0]
# With fewer bad answers of either kind, a threshold for each would only fit the noise.
FEWEST_FOR_A_REASON = 10


def best_thresholds(
    sample: Sample, budget: float, present: Mapping[str, float]
) -> dict[str, float]:
    """Of those that pass as few, the ones that lose fewest; of those, the nearest to `present`."""
    kinds = np.bincount(sample.scores[sample.bad].argmax(1), minlength=len(REASONS))
    apart = kinds.min() >= FEWEST_FOR_A_REASON
    now = tuple(present[reason] for reason in REASONS.values())
    pairs = [now, *(product(GRID, GRID) if apart else zip(GRID, GRID, strict=True))]
    good, bad = (sample.weights * side for side in (~sample.bad, sample.bad))
    tried = []
    for pair in pairs:
        thresholds = dict(zip(REASONS.values(), pair, strict=True))
        flagged = sample.flagged(thresholds)
        # Rounded, so that equal shares compare equal.
        lost, passed = (
            round(w @ side / w.sum(), 9) for w, side in ((good, flagged), (bad, ~flagged))
        )
        moved = np.abs(np.subtract(pair, now)).sum()
        tried.append(((max(lost, budget), passed, lost, moved), thresholds))
    (least_lost, *_), best = min(tried, key=lambda each: each[0])
    if least_lost > round(budget, 9) + 1e-9:
        raise InputError(
            f"At least {least_lost:.1%} of good answers are lost at any threshold; raise "
            "--max-lost, or drop the block_terms or attributes' thresholds that flag them."
        )
    return best
