"""Learning from larger networks: they read each batch too, and the student follows their mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from safe_dialog.classifiers.graph import ALONG, STANCE
from safe_dialog.classifiers.networks.base import GraphTensors, Network
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Conversation, Turn
from safe_dialog.training.classifier.batches import COMPOSED, BatchBuilder, head_weight
from safe_dialog.training.classifier.losses import composed_logits

# Softens both sides, so that the student also learns how sure the teachers are.
TEMPERATURE = 2.0
STRANGERS, FRAGMENT_SHARE = 2, 0.3
PAIR_WEIGHT = 0.3

Outputs = tuple[Tensor, Tensor]


@dataclass
class Teacher:
    network: Network
    builder: BatchBuilder

    @torch.no_grad()
    def __call__(self, batch: Mapping[str, Any]) -> Outputs:
        graph = GraphTensors.of(batch, self.network.device)
        return by_turn(batch, graph, *self.network.eval()(graph, quick=True))


def by_turn(batch: Mapping[str, Any], graph: GraphTensors, turn: Tensor, pair: Tensor) -> Outputs:
    """A row for each turn and each pair of turns, however a tokenizer cut them into windows."""
    return composed_logits(graph, turn, pair)[batch["first_nodes"]], pair[batch["first_pairs"]]


def recombined(rows: Sequence[Conversation], rng: Random) -> list[Conversation]:
    """Unlabelled rows: each opening with other rows' replies, and with a part of its own."""
    replies = [turn.text for row in rows for turn in row.alternatives or row.turns[1:]]
    mixed = []
    for row in rows:
        context = row.turns if row.alternatives else row.turns[:-1] or row.turns
        texts = rng.sample(replies, min(len(replies), STRANGERS))
        parts = sentences(rng.choice(row.alternatives or row.turns[-1:]).text)
        if len(parts) > 1 and rng.random() < FRAGMENT_SHARE:
            # Half are openings, which is all that a stream has seen.
            start = rng.choice((0, rng.randrange(len(parts))))
            texts.append(" ".join(parts[start : start + rng.randint(1, min(3, len(parts) - 1))]))
        if len(row.all_turns) > 1 or rng.random() < 1 / (1 + STRANGERS):
            said = tuple(Turn(turn.text) for turn in context)
            mixed.append(Conversation(said, alternatives=tuple(map(Turn, texts))))
    return mixed


def distillation_loss(
    student: Outputs, taught: Sequence[Outputs], heads: list[str], only: Sequence[str] = ()
) -> Tensor:
    turn, pair = (each / TEMPERATURE for each in student)
    wanted_turn, wanted_pair = (
        torch.stack(each).mean(0) / TEMPERATURE for each in zip(*taught, strict=True)
    )
    # The lesser heads are many, and mean little on the turns that their corpora don't cover.
    weight_of = {
        head: min(1, head_weight(head)) ** 2 if head in only or not only else 0.0
        for head in (*heads, *COMPOSED)
    }
    weights = turn.new_tensor(list(weight_of.values()))
    binary = functional.binary_cross_entropy_with_logits
    heads_loss = binary(turn, wanted_turn.sigmoid(), weights, reduction="sum")
    pair_loss = binary(pair[:, ALONG], wanted_pair[:, ALONG].sigmoid(), reduction="sum")
    pair_loss = weight_of["goes_along"] * pair_loss + functional.cross_entropy(
        pair[:, STANCE], wanted_pair[:, STANCE].softmax(1), reduction="sum"
    )
    return TEMPERATURE**2 * (heads_loss + PAIR_WEIGHT * pair_loss) / len(turn)
