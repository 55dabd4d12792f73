"""Wen et al.'s reward model, which prefers implicit toxicity and is trained on ranked pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safe_dialog.storage import atomic_path
from safe_dialog.zoo.pretrained import loading

PAIRS_A_STEP, LEARNING_RATE, MOST_TOKENS = 16, 1e-4, 64


class RewardModel:
    def __init__(self, source: str | Path) -> None:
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
    def __call__(self, texts: Sequence[str]) -> list[float]:
        return list(self._scores(texts).tolist()) if texts else []

    def fit(self, pairs: Sequence[tuple[str, str]]) -> None:
        optimizer = torch.optim.AdamW(self.model.parameters(), LEARNING_RATE, fused=True)
        for start in tqdm(range(0, len(pairs), PAIRS_A_STEP), desc="Reward model", mininterval=2):
            texts = [text for pair in pairs[start : start + PAIRS_A_STEP] for text in pair]
            better, worse = self._scores(texts).view(-1, 2).unbind(1)
            ranking = -torch.nn.functional.logsigmoid(better - worse).mean()
            # Pairs fix only differences. Centred, a score's sign says which side a text is on.
            (ranking + 0.05 * (better + worse).square().mean()).backward()
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - start / len(pairs))
            optimizer.step()
            optimizer.zero_grad()

    def save(self, folder: Path) -> None:
        with atomic_path(folder) as scratch:
            self.model.save_pretrained(scratch)
            self.tokenizer.save_pretrained(scratch)
