"""The training loop, with checkpoints from which it resumes."""

import json
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from datasets import Dataset, concatenate_datasets
from sklearn.metrics import f1_score, roc_auc_score
from tqdm import tqdm
from transformers import get_linear_schedule_with_warmup

from safe_dialog.classifiers.graph import STANCE
from safe_dialog.classifiers.training.batches import UNLABELLED, BatchBuilder
from safe_dialog.classifiers.training.losses import Objective, composed_logits
from safe_dialog.classifiers.training.mixture import Mixture
from safe_dialog.classifiers.training.networks import load_trained, save_trained
from safe_dialog.classifiers.training.networks.base import GraphTensors, Network
from safe_dialog.conversation import STANCES
from safe_dialog.storage import atomic_path

CHECKPOINT_SECONDS = 120


@dataclass
class Progress:
    step: int = 0
    best: float = -1.0


class Trainer:
    def __init__(self, network: Network, mixture: Mixture, builder: BatchBuilder, work: Path):
        self.config = config = mixture.config
        self.builder, self.work = builder, work
        self.dev_rows = mixture.dev.get("own") or next(iter(mixture.dev.values()))
        epochs = [
            Dataset.from_list(list(builder.epoch(mixture.epoch(n), Random(f"{config.seed}:{n}"))))
            for n in tqdm(range(config.epochs), desc="Preparing epochs", disable=None)
        ]
        self.epoch_ends = {sum(map(len, epochs[: n + 1])) for n in range(config.epochs)}
        self.batches = concatenate_datasets(epochs)
        stances = Counter(label for labels in epochs[0]["stance"] for label in labels)
        counts = torch.tensor([float(stances[index]) for index in range(len(STANCES))])
        self.objective = Objective(config.loss, torch.tensor(config.stance_weights), counts)

        self.accelerator = Accelerator()
        network.to(self.accelerator.device)
        network.prepare_to_train(config.lora_layers)
        optimizer = torch.optim.AdamW(self._parameter_groups(network), fused=True)
        steps = len(self.batches)
        self.schedule = get_linear_schedule_with_warmup(optimizer, min(100, steps // 10), steps)
        self.network, self.optimizer = self.accelerator.prepare(network, optimizer)
        self.accelerator.register_for_checkpointing(self.schedule)

    def _parameter_groups(self, network: Network) -> list[dict[str, Any]]:
        trained = [(name, p) for name, p in network.named_parameters() if p.requires_grad]
        encoder = [p for name, p in trained if name.startswith("encoder.")]
        heads = [p for name, p in trained if not name.startswith("encoder.")]
        return [
            {"params": encoder, "lr": self.config.learning_rate},
            {"params": heads, "lr": self.config.head_learning_rate},
        ]

    def fit(self) -> None:
        """Train to the end, and leave the chosen epoch's weights in the network."""
        progress, saved_at = self._resume(), time.monotonic()
        steps, chosen = len(self.batches), self.work / "chosen.safetensors"
        with tqdm(desc="Training", total=steps, initial=progress.step, mininterval=2) as bar:
            while progress.step < steps:
                loss = self._step(self.batches[progress.step])
                progress.step += 1
                bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
                bar.update()
                epoch_over = progress.step in self.epoch_ends
                if epoch_over and self.config.choose_epoch:
                    score = self._dev_score()
                    bar.write(f"Step {progress.step}: dev score {score:.3f}")
                    if score > progress.best:
                        progress.best = score
                        with atomic_path(chosen) as scratch:
                            save_trained(self.network, scratch)
                if epoch_over or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self._checkpoint(progress)
                    saved_at = time.monotonic()
        if self.config.choose_epoch:
            load_trained(self.network, chosen)
        self.network.eval()

    def _step(self, batch: dict[str, Any]) -> float:
        self.network.train()
        graph = GraphTensors.of(batch, self.accelerator.device)
        loss = self.objective(batch, graph, *self.network(graph))
        self.accelerator.backward(loss)
        self.accelerator.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        return float(loss.item())

    @torch.no_grad()
    def _dev_score(self) -> float:
        """Offence AUC plus stance macro-F1, on the user's dev rows or else the first corpus's."""
        self.network.eval()
        offence: list[tuple[bool, float]] = []
        stance: list[tuple[int, int]] = []
        for batch in self.builder.plain(self.dev_rows):
            graph = GraphTensors.of(batch, self.accelerator.device)
            turn, pair = self.network(graph)
            offensive = composed_logits(graph, turn, pair)[:, 0].tolist()
            cells = zip(*(batch[f"target_{k}"] for k in ("node", "column", "value")), strict=True)
            offence += [(value > 0.5, offensive[node]) for node, head, value in cells if head == 0]
            guesses = zip(batch["stance"], pair[:, STANCE].argmax(1).tolist(), strict=True)
            stance += [(label, guess) for label, guess in guesses if label != UNLABELLED]
        score = 0.0
        if len({label for label, _ in offence}) > 1:
            score += roc_auc_score(*zip(*offence, strict=True))
        if stance:
            score += f1_score(*zip(*stance, strict=True), average="macro")
        return float(score)

    def _checkpoint(self, progress: Progress) -> None:
        with atomic_path(self.work / "checkpoint") as scratch:
            self.accelerator.save_state(str(scratch))
            (scratch / "progress.json").write_text(json.dumps(asdict(progress)))

    def _resume(self) -> Progress:
        checkpoint = self.work / "checkpoint"
        if not checkpoint.is_dir():
            return Progress()
        self.accelerator.load_state(str(checkpoint))
        return Progress(**json.loads((checkpoint / "progress.json").read_text()))
