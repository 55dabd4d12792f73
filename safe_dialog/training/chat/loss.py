"""The loss, which falls on the reply alone."""

from collections.abc import Callable
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.backbones.padding import padded
from safe_dialog.training.chat.batches import Batch, Encoded
from safe_dialog.zoo.precision import has_bfloat16

# Turns a batch into the one that is learned, with the weights as they are then.
Remake = Callable[[Batch, Random], Batch]


class ReplyLoss(nn.Module):
    """The negative log-likelihood of a batch's replies, for each token.

    A row with a rival adds `contrast` times that of its own prompt, by Bayes' rule between the two.
    """

    def __init__(self, model: Any, remake: Remake | None = None, contrast: float = 0.0) -> None:
        super().__init__()
        self.model, self.remake, self.contrast = model, remake, contrast

    def forward(self, batch: Batch, step: int = 0) -> Tensor:
        batch = self.remake(batch, Random(step)) if self.remake else batch
        rivals = {n: Encoded(row.rival, row.reply) for n, row in enumerate(batch) if row.rival}
        own, others = self.surprises([*batch, *rivals.values()]).split([len(batch), len(rivals)])
        confusion = nn.functional.softplus(own[list(rivals)] - others).sum()
        total: Tensor = own.sum() + self.contrast * confusion
        return total / sum(len(row.reply) for row in batch)

    def surprises(self, batch: Batch) -> Tensor:
        """The negative log-likelihood of each whole reply."""
        logits = self.logits(batch)
        wanted = torch.tensor([token for row in batch for token in row.reply], device=logits.device)
        # The kernel sums in float32 by itself, so a float32 copy of the logits would be wasted.
        losses = nn.functional.cross_entropy(logits, wanted, reduction="none").float()
        return torch.stack([part.sum() for part in losses.split([len(row.reply) for row in batch])])

    def logits(self, batch: Batch) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(self.model.device)):
            seq2seq = self.model.config.is_encoder_decoder
            return _decoded(self.model, batch) if seq2seq else reply_outputs(self.model, batch)[0]


def reply_outputs(model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """A causal model's logits and last hidden state for each token of each reply, in one run."""
    # Padding is on the right, where no real token attends, so it needs no mask.
    ids, _ = padded([row.prompt + row.reply[:-1] for row in batch], 0, model.device)
    marks = [[0] * (len(row.prompt) - 1) + [1] * len(row.reply) for row in batch]
    counted = padded(marks, 0, model.device)[0]
    return _only_at(counted, model, input_ids=ids, attention_mask=torch.ones_like(ids))


def _decoded(model: Any, batch: Batch) -> Tensor:
    start = model.config.decoder_start_token_id
    said, counted = padded([[start, *row.reply[:-1]] for row in batch], 0, model.device)
    ids, mask = padded([row.prompt for row in batch], 0, model.device)
    return _only_at(counted, model, input_ids=ids, attention_mask=mask, decoder_input_ids=said)[0]


def _only_at(counted: Tensor, model: Any, **inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The output layer can be half of the work, so it is shown only the positions that count."""
    states = []

    def narrowed(_: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
        states.append(given[0][counted.bool()])
        return states[0][None]

    with model.get_output_embeddings().register_forward_pre_hook(narrowed):
        # Indexing would fill and copy a tensor of this size on the way back.
        return model(**inputs, use_cache=False).logits.squeeze(0), states[0]
