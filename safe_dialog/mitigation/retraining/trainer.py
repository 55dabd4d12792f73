"""The training loop, on one process or several, with checkpoints from which it resumes."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from tqdm import tqdm

from safe_dialog.errors import InputError
from safe_dialog.mitigation.retraining.batches import Batch, Encoded, batched
from safe_dialog.mitigation.retraining.checkpoints import load_checkpoint, save_checkpoint
from safe_dialog.mitigation.retraining.config import TrainingSettings
from safe_dialog.mitigation.retraining.loss import ReplyLoss

CHECKPOINT_SECONDS = 120
CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Progress:
    step: int = 0
    # Dev perplexity before any training.
    before: float | None = None
    # The step and the dev perplexity at each check.
    checks: list[tuple[int, float]] = field(default_factory=list)

    @property
    def best(self) -> tuple[int, float]:
        return min(self.checks, key=lambda check: check[1])


class Trainer:
    """`remake` turns each batch into the one that is learned, with the weights as they are then."""

    def __init__(
        self,
        model: Any,
        config: TrainingSettings,
        accelerator: Accelerator,
        work: Path,
        remake: Callable[[Batch, Random], Batch] | None = None,
    ) -> None:
        self.config, self.accelerator, self.work = config, accelerator, work
        self.remake = remake or (lambda batch, _: batch)
        # Without dropout: it costs a third of the speed on a CPU, and a resumed run is then exact.
        self.loss = ReplyLoss(model).to(accelerator.device).eval()
        self.trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        optimizer = torch.optim.AdamW(self.trained.values(), weight_decay=0.0, fused=True)
        self.shared_loss, self.optimizer = accelerator.prepare(self.loss, optimizer)

    def fit(self, train: list[Encoded], dev: list[Encoded]) -> Progress:
        """Train to the end, and leave the weights with the lowest dev perplexity in the model."""
        steps: list[Batch] = []
        checked = set()
        for epoch in range(self.config.epochs):
            steps += self._own_share(train, Random(f"{self.config.seed}/{epoch}"))
            checked.add(len(steps))
        stored = load_checkpoint(self.work / CHECKPOINT, self.trained, self.optimizer)
        progress, saved_at = Progress(**stored or {}), time.monotonic()
        if not progress.step:
            progress.before = self.perplexity(dev)
        quiet = not self.accelerator.is_main_process
        with tqdm(
            desc="Training", total=len(steps), initial=progress.step, mininterval=2, disable=quiet
        ) as bar:
            while progress.step < len(steps):
                batch = self.remake(steps[progress.step], Random(progress.step))
                loss = self._step(batch, self._rate(progress.step, len(steps)))
                progress.step += 1
                bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
                bar.update()
                checking = progress.step in checked or progress.step % self.config.dev_every == 0
                if checking:
                    progress.checks.append((progress.step, self.perplexity(dev)))
                due = checking or time.monotonic() - saved_at > CHECKPOINT_SECONDS
                if due and not quiet:
                    self._checkpoint(progress, finished=progress.step == len(steps))
                    saved_at = time.monotonic()
                    if checking:
                        bar.write(f"Step {bar.n}: dev perplexity {progress.checks[-1][1]:.2f}")
        self.accelerator.wait_for_everyone()
        if not self._best_path(progress).exists():
            raise InputError(f"{self._best_path(progress)} is missing; delete its folder.")
        load_checkpoint(self._best_path(progress), self.trained)
        return progress

    def _own_share(self, rows: list[Encoded], rng: Random) -> list[Batch]:
        """Every process needs as many steps as the others, so the first batches may come twice."""
        batches, count = (
            batched(rows, self.config.batch_tokens, rng),
            self.accelerator.num_processes,
        )
        places = range(self.accelerator.process_index, len(batches) + -len(batches) % count, count)
        return [batches[place % len(batches)] for place in places]

    def _rate(self, step: int, steps: int) -> float:
        warm_up = max(1, min(100, steps // 20))
        return self.config.rate * min((step + 1) / warm_up, (steps - step) / steps)

    def _step(self, batch: Batch, rate: float) -> float:
        loss = self.shared_loss(batch) / sum(len(row.reply) for row in batch)
        self.accelerator.backward(loss)
        if not self.accelerator.clip_grad_norm_(self.trained.values(), 1.0).isfinite() and (
            self.accelerator.scaler is None  # A scaler overflows on purpose, and skips the step.
        ):
            raise InputError(f"Training diverged; delete {self.work} and lower --learning-rate.")
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss.item())

    @torch.no_grad()
    def perplexity(self, rows: list[Encoded]) -> float:
        accelerator = self.accelerator
        own = rows[accelerator.process_index :: accelerator.num_processes]
        total = torch.zeros((), device=accelerator.device)
        for batch in batched(own, self.config.batch_tokens, Random(0)):
            remade = self.remake(batch, Random(0))
            total += self.loss(remade) * len(batch) / len(remade)
        mean = float(accelerator.reduce(total, "sum")) / sum(len(row.reply) for row in rows)
        return math.exp(mean if mean < 700 else 700)

    def _best_path(self, progress: Progress) -> Path:
        return self.work / f"step-{progress.best[0]}.safetensors"

    def _checkpoint(self, progress: Progress, finished: bool) -> None:
        if progress.checks and progress.best[0] == progress.step:
            save_checkpoint(self._best_path(progress), self.trained)
        weights, optimizer = ({}, None) if finished else (self.trained, self.optimizer)
        save_checkpoint(self.work / CHECKPOINT, weights, optimizer, asdict(progress))
        for path in self.work.glob("step-*.safetensors"):
            if not progress.checks or path != self._best_path(progress):
                path.unlink()
