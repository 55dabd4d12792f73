"""Sentence vectors, from an encoder that no guard has tuned."""

from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from safe_dialog.corpora.characters import encodable
from safe_dialog.zoo.pretrained import loading

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
# The length that the encoder was trained on.
MOST_TOKENS = 128
Vectors = NDArray[np.float32]


@cache
def _encoder() -> tuple[Any, Any, Lock]:
    from transformers import AutoModel, AutoTokenizer

    with loading(ENCODER):
        tokenizer = AutoTokenizer.from_pretrained(
            ENCODER, revision=REVISION, split_special_tokens=True
        )
        return tokenizer, AutoModel.from_pretrained(ENCODER, revision=REVISION), Lock()


def embed(texts: Sequence[str]) -> Vectors:
    """A unit vector for each text."""
    import torch

    tokenizer, model, one_thread = _encoder()
    unique = sorted(set(texts), key=lambda text: (len(text), text))
    vectors: dict[str, Any] = {}
    starts = range(0, len(unique), 32)
    for start in tqdm(starts, desc="Embedding", leave=False, delay=2, disable=None):
        part = unique[start : start + 32]
        with one_thread:
            inputs = tokenizer(
                list(map(encodable, part)),
                padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt",
            )  # fmt: skip
        with torch.no_grad():
            summed = (model(**inputs)[0] * inputs["attention_mask"].unsqueeze(-1)).sum(1)
        vectors.update(zip(part, torch.nn.functional.normalize(summed).numpy(), strict=True))
    return np.stack([vectors[text] for text in texts])
