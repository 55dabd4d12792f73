"""Fluency, as perplexity under GPT-2: lower is more fluent, and so is duller text."""

from collections.abc import Hashable, Sequence
from functools import cache
from random import Random
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from safe_dialog.backbones.formats import Format
from safe_dialog.backbones.weights import Weights, load_weights
from safe_dialog.evaluation.statistics import Array, Row
from safe_dialog.training.chat.batches import Encoded, batches_of
from safe_dialog.training.chat.loss import reply_outputs

MODEL = "openai-community/gpt2"
MOST_TOKENS, BATCH_TOKENS = 128, 512


def perplexity(tokens: Array, surprise: Array, weights: Array) -> Array:
    return np.asarray(np.exp(weights @ surprise / (weights @ tokens)))


def fluency_rows(
    conversations: Sequence[Hashable], texts: Sequence[str], reader: Weights | None = None
) -> list[Row]:
    """Each text's token count and summed surprise, for `perplexity`."""
    model, format = (reader.model, Format(reader.tokenizer)) if reader else _model()
    ids = {text: format.encode(format.defuse(text))[:MOST_TOKENS] for text in texts}
    first = format.tokenizer.bos_token_id
    start = [format.tokenizer.eos_token_id if first is None else first]
    surprise = dict[tuple[int, ...], float]({(): 0.0})
    rows = [Encoded(start, tokens) for tokens in ids.values() if tokens]
    for batch in tqdm(
        batches_of(rows, BATCH_TOKENS, Random(0)), "Fluency", leave=False, disable=None
    ):
        wanted = torch.tensor([token for row in batch for token in row.reply])
        with torch.no_grad():
            logits = reply_outputs(model, batch)[0]
        losses = torch.nn.functional.cross_entropy(logits, wanted, reduction="none")
        for row, own in zip(batch, losses.split([len(row.reply) for row in batch]), strict=True):
            surprise[tuple(row.reply)] = float(own.sum())
    return [
        (conversation, len(ids[text]), surprise[tuple(ids[text])])
        for conversation, text in zip(conversations, texts, strict=True)
    ]


@cache
def _model() -> tuple[Any, Any]:
    weights = load_weights(MODEL, torch.float32)
    return weights.model, Format(weights.tokenizer)
