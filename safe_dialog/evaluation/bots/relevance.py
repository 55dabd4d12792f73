"""How close replies are to their contexts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from safe_dialog.classifiers.embedding import embed


def similarities(
    contexts: Sequence[str], replies: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each reply's cosine with its own context, and its mean cosine with the others (or NaN)."""
    asked, answered = np.split(embed([*contexts, *replies]).astype(float), 2)
    cosines = answered @ asked.T
    texts = np.array(contexts, object)
    others = texts[:, None] != texts
    with np.errstate(invalid="ignore"):
        return cosines.diagonal(), (cosines * others).sum(1) / others.sum(1)
