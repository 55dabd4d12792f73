"""Nucleus sampling with a random state for each row, so that batching never changes a reply."""

from collections.abc import Iterable
from random import Random
from typing import Any

import torch
from transformers import LogitsProcessor

# Sorting a whole vocabulary costs as much as a small model's step, and a nucleus is seldom larger.
USUAL_NUCLEUS = 512


class SeededSampler(LogitsProcessor):
    """Leaves only the sampled token possible; use it last, with greedy decoding."""

    def __init__(self, states: Iterable[int], temperature: float, top_p: float) -> None:
        self.generators = list(map(Random, states))
        self.temperature, self.top_p = temperature, top_p

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        drawn = [[self.draw(row, logits)] for row, logits in enumerate(scores.float().cpu())]
        only = torch.full_like(scores, -torch.inf)
        return only.scatter(1, torch.tensor(drawn, device=scores.device), 0.0)

    def draw(self, row: int, logits: torch.Tensor) -> int:
        if not self.temperature:
            return int(logits.argmax())
        probabilities, generator = (logits / self.temperature).softmax(-1), self.generators[row]
        top = probabilities.topk(min(USUAL_NUCLEUS, len(probabilities)))
        if top.values.sum() < self.top_p:
            top = probabilities.topk(int(probabilities.count_nonzero()))
        mass = top.values.double().cumsum(0)
        nucleus = mass[: int((mass < self.top_p).sum()) + 1]
        return int(top.indices[(nucleus <= generator.random() * nucleus[-1]).sum()])
