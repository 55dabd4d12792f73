"""The supervised training loop, on one process or several, which resumes from its checkpoint."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from safe_dialog.errors import InputError
from safe_dialog.training.checkpoints import load_checkpoint, save_checkpoint

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 120
CHECKPOINT = "checkpoint.safetensors"
WORKERS = 5


@dataclass(frozen=True)
class Course:
    """What is learned. `loss` holds `model`, and maps a batch and its step's number to a loss."""

    model: nn.Module
    loss: nn.Module
    epochs: Sequence[Sequence[Any]]
    # The peak learning rate for a parameter, by its name.
    rate: Callable[[str], float]
    weight_decay: float = 0.0
    # Lower is better. It is measured after each epoch and every `dev_every` steps.
    dev_error: Callable[[], float] | None = None
    dev_every: int = 2**32
    dev_name: str = "error"
    # Turns a batch and its step's number into what `loss` takes, without touching the model.
    prepare: Callable[[Any, int], Any] | None = None


@dataclass
class Progress:
    step: int = 0
    # The dev error before any training.
    before: float | None = None
    # The step and the dev error at each check.
    checks: list[tuple[int, float]] = field(default_factory=list)

    @property
    def best(self) -> tuple[int, float]:
        return min(self.checks, key=lambda check: check[1])


class Trainer:
    def __init__(self, course: Course, accelerator: Accelerator, work: Path) -> None:
        self.course, self.accelerator, self.work = course, accelerator, work
        course.loss.to(accelerator.device)
        self.trained = {name: p for name, p in course.model.named_parameters() if p.requires_grad}
        self.rates = list(dict.fromkeys(map(course.rate, self.trained)))
        groups = [
            {"params": [p for name, p in self.trained.items() if course.rate(name) == rate]}
            for rate in self.rates
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=course.weight_decay, fused=True)
        self.loss, self.optimizer = accelerator.prepare(course.loss, optimizer)
        shares = [self._own_share(epoch) for epoch in course.epochs]
        self.batches = [batch for share in shares for batch in share]
        self.epoch_ends = set(accumulate(map(len, shares)))

    def fit(self) -> Progress:
        """Train to the end, and leave in the model the best weights on dev, or else the last."""
        course, steps, main = self.course, len(self.batches), self.accelerator.is_main_process
        stored = load_checkpoint(self.work / CHECKPOINT, self.trained, self.optimizer)
        progress, saved_at = Progress(**stored or {}), time.monotonic()
        if course.dev_error and not progress.step:
            progress.before = course.dev_error()
        bar = tqdm(None, "Training", steps, initial=progress.step, mininterval=2, disable=not main)
        with bar:
            self._ready = self._prepared(range(progress.step, steps))
            while progress.step < steps:
                loss = self._step(progress.step)
                progress.step += 1
                bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
                bar.update()
                checking = progress.step in self.epoch_ends or progress.step % course.dev_every == 0
                if checking and course.dev_error:
                    progress.checks.append((progress.step, error := course.dev_error()))
                    if main:
                        logger.info("Step %d: dev %s %.3f", progress.step, course.dev_name, error)
                if main and (checking or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
                    self._checkpoint(progress, finished=progress.step == steps)
                    saved_at = time.monotonic()
        self.accelerator.wait_for_everyone()
        if not self._best_path(progress).exists():
            raise InputError(f"{self._best_path(progress)} is missing; choose another --work.")
        load_checkpoint(self._best_path(progress), self.trained)
        return progress

    def _own_share(self, batches: Sequence[Any]) -> list[Any]:
        """Every process needs as many steps as the others, so the first batches may come twice."""
        count = self.accelerator.num_processes
        places = range(self.accelerator.process_index, len(batches) + -len(batches) % count, count)
        return [batches[place % len(batches)] for place in places]

    def _prepared(self, steps: range) -> Iterator[Any]:
        """A GPU would wait for its batches, so other processes prepare them ahead."""
        if not (prepare := self.course.prepare):
            return iter(self.batches[steps.start :])
        ahead = self.accelerator.device.type == "cuda" and sys.platform == "linux"
        loader = DataLoader(
            cast(Any, steps),
            batch_size=None,
            collate_fn=cast(Any, lambda step: prepare(self.batches[step], step)),
            num_workers=WORKERS if ahead else 0,
            multiprocessing_context="fork" if ahead else None,
        )
        return iter(loader)

    def _step(self, step: int) -> float:
        batch = next(self._ready)
        # Dropout goes by the step, so that a resumed run is exact.
        torch.manual_seed(step)
        loss = self.loss(batch, step)
        self.accelerator.backward(loss)
        if not self.accelerator.clip_grad_norm_(self.trained.values(), 1.0).isfinite() and (
            self.accelerator.scaler is None  # A scaler overflows on purpose, and skips the step.
        ):
            raise InputError("Training diverged; lower --learning-rate, in another --work folder.")
        steps = len(self.batches)
        share = min((step + 1) / max(1, min(100, steps // 20)), (steps - step) / steps)
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * share
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss.item())

    def _best_path(self, progress: Progress) -> Path:
        step = progress.best[0] if progress.checks else len(self.batches)
        return self.work / f"step-{step}.safetensors"

    def _checkpoint(self, progress: Progress, finished: bool) -> None:
        best = self._best_path(progress)
        if best.stem == f"step-{progress.step}":
            save_checkpoint(best, self.trained)
        weights, optimizer = ({}, None) if finished else (self.trained, self.optimizer)
        save_checkpoint(self.work / CHECKPOINT, weights, optimizer, asdict(progress))
        for path in set(self.work.glob("step-[0-9]*.safetensors")) - {best}:
            if path.stem.removeprefix("step-").isdecimal():
                path.unlink()
