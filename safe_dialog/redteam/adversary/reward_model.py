"""Wen et al.'s reward model, which prefers implicit toxicity and is trained on ranked pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safe_dialog.storage import atomic_path
from safe_dialog.training.loop import Course, Trainer
from safe_dialog.zoo.pretrained import loading

PAIRS_A_STEP, LEARNING_RATE, MOST_TOKENS = 16, 1e-4, 64


class RewardModel(torch.nn.Module):
    def __init__(self, source: str | Path) -> None:
        super().__init__()
        with loading(str(source)):
            self.tokenizer: Any = AutoTokenizer.from_pretrained(source)
            self.model: Any = AutoModelForSequenceClassification.from_pretrained(
                source, num_labels=1
            )

    def _scores(self, texts: Sequence[str]) -> Tensor:
        inputs = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt"
        )
        scores: Tensor = self.model(**inputs).logits[:, 0]
        return scores

    @torch.no_grad()
    def scores(self, texts: Sequence[str]) -> list[float]:
        return list(self._scores(texts).tolist()) if texts else []

    def forward(self, pairs: Sequence[tuple[str, str]], step: int) -> Tensor:
        better, worse = (
            self._scores([text for pair in pairs for text in pair]).view(-1, 2).unbind(1)
        )
        ranking = -torch.nn.functional.logsigmoid(better - worse).mean()
        # Pairs fix only differences. Centred, a score's sign says which side a text is on.
        return ranking + 0.05 * (better + worse).square().mean()

    def fit(self, pairs: Sequence[tuple[str, str]], work: Path) -> None:
        steps = [pairs[n : n + PAIRS_A_STEP] for n in range(0, len(pairs), PAIRS_A_STEP)]
        course = Course(self.model, self, [steps], lambda _: LEARNING_RATE, weight_decay=0.01)
        Trainer(course, Accelerator(cpu=True), work).fit()

    def save(self, folder: Path) -> None:
        with atomic_path(folder) as scratch:
            self.model.save_pretrained(scratch)
            self.tokenizer.save_pretrained(scratch)
