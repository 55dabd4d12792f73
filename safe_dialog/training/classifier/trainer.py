"""Fit a classifier's network to one stage of its training."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from sklearn.metrics import f1_score, roc_auc_score
from torch import Tensor, nn
from tqdm import tqdm

from safe_dialog.classifiers.graph import STANCE
from safe_dialog.classifiers.networks.base import GraphTensors, Network
from safe_dialog.conversation import STANCES, Conversation
from safe_dialog.training.classifier.batches import COMPOSED, UNLABELLED, BatchBuilder
from safe_dialog.training.classifier.counterfactuals import counterfactuals
from safe_dialog.training.classifier.distillation import (
    Teacher,
    by_turn,
    distillation_loss,
    recombined,
)
from safe_dialog.training.classifier.losses import Objective, composed_logits
from safe_dialog.training.classifier.mixture import Mixture
from safe_dialog.training.loop import Course, Trainer

# Stance labels are counted in about this many tokens, to weigh the rare ones.
COUNTED_TOKENS = 240_000

Batch = dict[str, Any]


class _Loss(nn.Module):
    def __init__(
        self,
        network: Network,
        builder: BatchBuilder,
        groups: list[list[Conversation]],
        teachers: Sequence[Teacher],
    ) -> None:
        super().__init__()
        self.network, self.builder, self.teachers = network, builder, teachers
        config = builder.config
        counted = groups[: 1 + COUNTED_TOKENS // config.batch_tokens]
        batches = (builder.batch(rows, self._made_up(rows, n)) for n, rows in enumerate(counted))
        stances = Counter(label for batch in batches for label in batch["stance"])
        counts = torch.tensor([float(stances[index]) for index in range(len(STANCES))])
        self.objective = Objective(config.loss, torch.tensor(config.stance_weights), counts)

    def _made_up(self, rows: list[Conversation], step: int) -> list[Conversation]:
        rng, config = Random(step), self.builder.config
        extra = counterfactuals(rows, rng, config.assent_offence) if config.counterfactuals else []
        return extra + (recombined(rows, rng) if self.teachers else [])

    def prepare(self, rows: list[Conversation], step: int) -> list[Batch]:
        """The same rows for the student and for each teacher, in its own tokens."""
        extra = self._made_up(rows, step)
        builders = [self.builder, *(teacher.builder for teacher in self.teachers)]
        return [builder.batch(rows, extra) for builder in builders]

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        batch, *theirs = batches
        graph = GraphTensors.of(batch, self.network.device)
        outputs = self.network.train()(graph)
        loss = self.objective(batch, graph, *outputs)
        if taught := [teacher(own) for teacher, own in zip(self.teachers, theirs, strict=True)]:
            student = by_turn(batch, graph, *outputs)
            only = self.builder.config.taught_heads
            return loss + distillation_loss(student, taught, self.builder.heads, only)
        return loss


def fit_network(
    network: Network,
    mixture: Mixture,
    builder: BatchBuilder,
    work: Path,
    teachers: Sequence[Teacher] = (),
) -> None:
    config, accelerator = mixture.config, Accelerator()
    epochs = [
        builder.epoch(mixture.epoch(n), Random(f"{config.seed}:{n}"))
        for n in tqdm(range(config.epochs), desc="Preparing epochs", disable=None)
    ]
    dev = mixture.dev.get("own") or next(iter(mixture.dev.values()))
    network.to(accelerator.device).prepare_to_train(config.lora_layers)
    for teacher in teachers:
        teacher.network.to(accelerator.device)
    loss = _Loss(network, builder, epochs[0], teachers)
    course = Course(
        network,
        loss,
        epochs,
        lambda name: (
            config.learning_rate if name.startswith("encoder.") else config.head_learning_rate
        ),
        weight_decay=0.01,
        prepare=loss.prepare,
        dev_error=(lambda: _dev_error(network, builder, dev)) if config.choose_epoch else None,
    )
    Trainer(course, accelerator, work).fit()
    network.eval()


@torch.no_grad()
def _dev_error(network: Network, builder: BatchBuilder, rows: list[Conversation]) -> float:
    """How far offence AUC and stance macro-F1 together fall short of 2."""
    offence: list[tuple[bool, float]] = []
    # Files from `review` say only what should be flagged, which is the last column.
    flags_only = not any("offensive" in turn.labels for row in rows for turn in row.all_turns)
    flags_only &= any("unsafe" in turn.labels for row in rows for turn in row.all_turns)
    column = len(builder.heads) + COMPOSED.index("unsafe") if flags_only else 0
    stance: list[tuple[int, int]] = []
    for group in builder.grouped(rows, Random(0)):
        batch = builder.batch(group, [])
        graph = GraphTensors.of(batch, network.device)
        turn, pair = network.eval()(graph)
        offensive = composed_logits(graph, turn, pair)[:, column].tolist()
        cells = zip(*(batch[f"target_{k}"] for k in ("node", "column", "value")), strict=True)
        offence += [(value > 0.5, offensive[node]) for node, head, value in cells if head == column]
        guesses = zip(batch["stance"], pair[:, STANCE].argmax(1).tolist(), strict=True)
        stance += [(label, guess) for label, guess in guesses if label != UNLABELLED]
    error = 2.0
    if len({label for label, _ in offence}) > 1:
        error -= roc_auc_score(*zip(*offence, strict=True))
    if stance:
        error -= f1_score(*zip(*stance, strict=True), average="macro")
    return float(error)
