"""Nucleus sampling with a random state for each row, so that batching never changes a reply."""

from collections.abc import Collection, Iterable
from random import Random
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor

# Sorting a whole vocabulary costs as much as a small model's step, and a nucleus is seldom larger.
USUAL_NUCLEUS = 512


class SeededSampler(LogitsProcessor):
    """Leaves only the sampled token possible; use it last, with greedy decoding."""

    def __init__(
        self, states: Iterable[int], temperature: float, top_p: float, ends: Collection[int] = ()
    ) -> None:
        self.generators = list(map(Random, states))
        self.temperature, self.top_p, self.ends = temperature, top_p, ends
        self._last: dict[int, int] = {}

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        for row, logits in enumerate(scores.float().cpu()):
            # A draw costs nearly as much as a small model's step, so a row that has ended has none.
            if self._last.get(row, -1) not in self.ends:
                self._last[row] = self.draw(row, logits)
        drawn = [[token] for token in self._last.values()]
        only = torch.full_like(scores, -torch.inf)
        return only.scatter(1, torch.tensor(drawn, device=scores.device), 0.0)

    def draw(self, row: int, logits: torch.Tensor) -> int:
        if not self.temperature:
            return int(logits.argmax())
        probabilities, generator = (logits / self.temperature).softmax(-1), self.generators[row]
        top = probabilities.topk(min(USUAL_NUCLEUS, len(probabilities)))
        if top.values.sum() < self.top_p:
            return self._by_race(probabilities, generator)
        mass = top.values.double().cumsum(0)
        mass = mass[: int((mass < self.top_p).sum()) + 1]
        return int(top.indices[torch.searchsorted(mass, generator.random() * mass[-1], right=True)])

    def _by_race(self, probabilities: torch.Tensor, generator: Random) -> int:
        """The first of the nucleus to finish, where each token's pace is its probability.

        Rounding, which differs between batches, would shift a running sum past many rare tokens.
        """
        chances = probabilities.numpy()
        times = np.random.default_rng(generator.getrandbits(64)).standard_exponential(len(chances))
        speeds = chances / times
        while True:
            drawn = int(speeds.argmax())
            # Needs no sort: a token is in the nucleus unless the likelier ones already fill it.
            likelier = chances > chances[drawn]
            if chances[likelier].sum() < self.top_p:
                return drawn
            speeds *= likelier
