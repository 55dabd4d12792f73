"""Fit a language model to replies, by its perplexity on dev."""

import math
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator

from safe_dialog.training.batching import SORTED_TOGETHER
from safe_dialog.training.chat.batches import Encoded, batches_of
from safe_dialog.training.chat.config import TrainingSettings
from safe_dialog.training.chat.embeddings import OWN_PARAMETER
from safe_dialog.training.chat.loss import Remake, ReplyLoss
from safe_dialog.training.loop import Course, Progress, Trainer


class Extras(NamedTuple):
    """What `train dapt`, `atcon` and `baked-in` set, and other callers don't."""

    token_rate: float
    contrast: float = 0.0
    sorted_together: int = SORTED_TOGETHER
    loss: type[ReplyLoss] = ReplyLoss


def fit_replies(
    model: Any,
    config: TrainingSettings,
    rows: tuple[list[Encoded], list[Encoded]],
    accelerator: Accelerator,
    work: Path,
    remake: Remake | None = None,
    extras: Extras | None = None,
) -> Progress:
    """`rows` are those to train on, and dev."""
    extras = extras or Extras(config.rate)
    # Without dropout: it costs a third of the speed on a CPU.
    loss, (train, dev) = extras.loss(model, remake, extras.contrast).eval(), rows

    @torch.no_grad()
    def perplexity() -> float:
        own = dev[accelerator.process_index :: accelerator.num_processes]
        total = torch.zeros((), device=accelerator.device)
        for batch in batches_of(own, config.batch_tokens, Random(0)):
            total += loss(batch, 0) * sum(len(row.reply) for row in batch)
        mean = float(accelerator.reduce(total, "sum")) / sum(len(row.reply) for row in dev)
        return math.exp(mean if mean < 700 else 700)

    epochs = [
        batches_of(
            train, config.batch_tokens, Random(f"{config.seed}/{epoch}"), extras.sorted_together
        )
        for epoch in range(config.epochs)
    ]

    def rate(name: str) -> float:
        return extras.token_rate if OWN_PARAMETER in name else config.rate

    course = Course(model, loss, epochs, rate, 0.0, perplexity, config.dev_every, "perplexity")
    return Trainer(course, accelerator, work).fit()
