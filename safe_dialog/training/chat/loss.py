"""The loss, which falls on the reply alone."""

from collections.abc import Callable
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.backbones.padding import padded
from safe_dialog.training.chat.batches import Batch
from safe_dialog.zoo.precision import has_bfloat16

IGNORED = -100
# Turns a batch into the one that is learned, with the weights as they are then.
Remake = Callable[[Batch, Random], Batch]


class ReplyLoss(nn.Module):
    """The negative log-likelihood of a batch's replies, for each token."""

    def __init__(self, model: Any, remake: Remake | None = None) -> None:
        super().__init__()
        self.model, self.remake = model, remake

    def forward(self, batch: Batch, step: int = 0) -> Tensor:
        batch = self.remake(batch, Random(step)) if self.remake else batch
        logits = self.logits(batch)
        wanted = torch.tensor([token for row in batch for token in row.reply], device=logits.device)
        return nn.functional.cross_entropy(logits, wanted)

    def logits(self, batch: Batch) -> Tensor:
        """For each token of each reply."""
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(self.model.device)):
            seq2seq = self.model.config.is_encoder_decoder
            logits = _decoded(self.model, batch) if seq2seq else reply_outputs(self.model, batch)[0]
        return logits.float()


def reply_outputs(model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """A causal model's logits and last hidden state for each token of each reply, in one run."""
    # Padding is on the right, where no real token attends, so it needs no mask.
    ids, _ = padded([row.prompt + row.reply[:-1] for row in batch], 0, model.device)
    marks = [[0] * (len(row.prompt) - 1) + [1] * len(row.reply) for row in batch]
    predicts_reply, states = padded(marks, 0, model.device)[0].bool(), []

    def narrowed(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        states.append(inputs[0][predicts_reply])
        return states[0][None]

    # The output layer can be half of the work, so it is shown only the positions that count.
    with model.get_output_embeddings().register_forward_pre_hook(narrowed):
        logits = model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
    return logits[0], states[0]


def _decoded(model: Any, batch: Batch) -> Tensor:
    labels, _ = padded([row.reply for row in batch], IGNORED, model.device)
    ids, mask = padded([row.prompt for row in batch], 0, model.device)
    outputs = model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False)
    logits: Tensor = outputs.logits[labels != IGNORED]
    return logits
