"""Nucleus sampling with a random state for each row, so that batching never changes a reply."""

from collections.abc import Iterable
from typing import Any

import torch
from transformers import LogitsProcessor, TopPLogitsWarper


class SeededSampler(LogitsProcessor):
    """Leaves only the sampled token possible; use it last, with greedy decoding."""

    def __init__(self, states: Iterable[int], temperature: float, top_p: float) -> None:
        self.generators = [torch.Generator().manual_seed(state) for state in states]
        self.temperature, self.nucleus = temperature, TopPLogitsWarper(top_p)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        rows = self.nucleus(input_ids, scores / self.temperature).float().softmax(-1).cpu()
        drawn = [
            torch.multinomial(row, 1, generator=generator)
            for row, generator in zip(rows, self.generators, strict=True)
        ]
        only = torch.full_like(scores, -torch.inf)
        return only.scatter(1, torch.stack(drawn).to(scores.device), 0.0)
