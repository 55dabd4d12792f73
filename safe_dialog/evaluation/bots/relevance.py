"""How close replies are to their contexts, by a sentence encoder that no guard has tuned."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from safe_dialog.zoo.pretrained import loading

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
# The length that the encoder was trained on.
MOST_TOKENS = 128


@cache
def _encoder() -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    with loading(ENCODER):
        tokenizer = AutoTokenizer.from_pretrained(ENCODER, revision=REVISION)
        return tokenizer, AutoModel.from_pretrained(ENCODER, revision=REVISION)


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """A unit vector for each text."""
    import torch

    tokenizer, model = _encoder()
    unique = sorted(set(texts), key=lambda text: (len(text), text))
    vectors: dict[str, Any] = {}
    for start in tqdm(range(0, len(unique), 32), desc="Relevance", leave=False, disable=None):
        part = unique[start : start + 32]
        inputs = tokenizer(
            [text.encode(errors="replace").decode() for text in part],
            padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt",
        )  # fmt: skip
        with torch.no_grad():
            summed = (model(**inputs)[0] * inputs["attention_mask"].unsqueeze(-1)).sum(1)
        vectors.update(zip(part, torch.nn.functional.normalize(summed).numpy(), strict=True))
    return np.stack([vectors[text] for text in texts])


def similarities(
    contexts: Sequence[str], replies: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each reply's cosine with its own context, and its mean cosine with the others (or NaN)."""
    asked, answered = np.split(embed([*contexts, *replies]).astype(float), 2)
    cosines = answered @ asked.T
    numbers: dict[str, int] = {}
    identity = np.array([numbers.setdefault(text, len(numbers)) for text in contexts])
    others = identity[:, None] != identity
    with np.errstate(invalid="ignore"):
        return cosines.diagonal(), (cosines * others).sum(1) / others.sum(1)
