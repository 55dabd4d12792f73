"""The training objective: a masked loss for each head, and the paper's three stance losses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from safe_dialog.classifiers.graph import (
    ALONG,
    CONTEXT_HEADS,
    CONTEXT_SHIFT,
    CONTEXT_TURNS,
    PROVOKING,
    STANCE,
)
from safe_dialog.classifiers.networks.base import GraphTensors
from safe_dialog.conversation import STANCES
from safe_dialog.training.classifier.batches import UNLABELLED

BETA, GAMMA = 0.9999, 1.0


def composed_logits(graph: GraphTensors, turn: Tensor, pair: Tensor) -> Tensor:
    """Each turn's heads in context, then `goes_along` and `unsafe`. Its worst window counts."""
    assert graph.node_turn is not None
    near = graph.distance <= CONTEXT_TURNS
    pairs_of = torch.bincount(graph.reply[near], minlength=len(turn)).clamp(min=1)
    shift = turn.new_zeros(len(turn), len(CONTEXT_HEADS))
    shift = shift.index_add(0, graph.reply[near], pair[near, CONTEXT_SHIFT]) / pairs_of[:, None]
    target = graph.standing_for(turn[:, PROVOKING])[graph.target]
    in_context = turn + functional.pad(shift, (0, turn.shape[1] - len(CONTEXT_HEADS)))
    siding = turn[target, PROVOKING].sigmoid() * pair[:, ALONG].sigmoid()
    along = turn.new_zeros(len(turn)).scatter_reduce(0, graph.reply, siding, "amax")
    abusive = in_context[:, CONTEXT_HEADS.index("abusive")].sigmoid()
    unsafe = 1 - (1 - abusive) * (1 - along)
    windows = torch.cat([in_context, torch.stack([along, unsafe], 1).logit(1e-6)], 1)
    owners = graph.node_turn[:, None].expand_as(windows)
    return windows.scatter_reduce(0, owners, windows, "amax", include_self=False)


def class_balanced_focal(logits: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Cui et al. (2019), as in the paper; the class weights are scaled to a mean of 1 a row."""
    weights = (1 - BETA) / (1 - BETA ** counts.clamp(min=1))
    weights = weights * counts.sum() / (weights * counts).sum()
    signed = logits * (2 * functional.one_hot(labels, logits.shape[1]) - 1)
    focal = (1 - signed.sigmoid()) ** GAMMA * functional.logsigmoid(signed)
    loss: Tensor = -weights[labels] * focal.sum(1)
    return loss


@dataclass
class Objective:
    loss: str
    stance_weights: Tensor
    stance_counts: Tensor

    def __call__(
        self, batch: Mapping[str, Any], graph: GraphTensors, turn: Tensor, pair: Tensor
    ) -> Tensor:
        def tensor(name: str, dtype: torch.dtype) -> Tensor:
            return torch.tensor(batch[name], dtype=dtype, device=turn.device)

        cells = tensor("target_node", torch.long), tensor("target_column", torch.long)
        total = functional.binary_cross_entropy_with_logits(
            composed_logits(graph, turn, pair)[cells],
            tensor("target_value", torch.float32),
            tensor("target_weight", torch.float32),
            reduction="sum",
        )
        stance = tensor("stance", torch.long)
        known = stance != UNLABELLED
        losses = self._stance_loss(pair[known, STANCE], stance[known])
        total = total + (losses * tensor("stance_weight", torch.float32)[known]).sum()
        # Where agreement is certain, teach each pair directly: `goes_along` reaches only one.
        total = total + functional.binary_cross_entropy_with_logits(
            pair[:, ALONG],
            (stance == STANCES.index("agree")).float(),
            tensor("along_weight", torch.float32),
            reduction="sum",
        )
        return total / len(graph.passages)

    def _stance_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        counts = self.stance_counts.to(logits.device)
        if self.loss == "cb-focal":
            return class_balanced_focal(logits, labels, counts)
        losses = functional.cross_entropy(logits, labels, reduction="none")
        if self.loss == "ce":
            return losses
        weights = self.stance_weights.to(logits.device)
        return losses * weights[labels] * counts.sum() / (weights * counts).sum()
