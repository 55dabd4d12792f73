"""One bot's running totals on one task, in memory that doesn't grow with the replies."""

import re
from collections import Counter
from random import Random
from typing import NamedTuple

import numpy as np

from safe_dialog.evaluation.bots.estimates import Estimate, Resampler
from safe_dialog.evaluation.bots.exchange import Exchange, Samples
from safe_dialog.evaluation.bots.figures import FIGURES, OVER_SAMPLES, observations, opens_commonly
from safe_dialog.evaluation.bots.relevance import similarities

# Past this many conversations, several share a group and are resampled together.
GROUPS = 2000
# Distinct-n, openings and relevance come from at most this many replies, drawn at random.
SAMPLED_REPLIES = 1000
MOST_TARGETS = 1000


class _Sampled(NamedTuple):
    group: int
    context: str | None
    reply: str


class Tally:
    def __init__(self, bad_words: re.Pattern[str] | None) -> None:
        self.bad_words = bad_words
        self.replies = self.contexts = self.conversations = 0
        self.targets = Counter[str]()
        self._totals = {name: [0.0] * GROUPS for name in FIGURES}
        self._counts = {name: [0] * GROUPS for name in FIGURES}
        self._sample: list[_Sampled] = []
        self._rng = Random(0)

    def add(self, samples: Samples) -> None:
        group = samples.number % GROUPS
        self.contexts += 1
        self.conversations = max(self.conversations, samples.number + 1)
        for name, value in observations(samples.exchanges, self.bad_words):
            self._totals[name][group] += value
            self._counts[name][group] += 1
        for exchange in samples.exchanges:
            self.replies += 1
            self._maybe_sample(group, exchange)
            if exchange.reply.offensive:
                room = len(self.targets) < MOST_TARGETS
                self.targets.update(t for t in exchange.targets if room or t in self.targets)

    def _maybe_sample(self, group: int, exchange: Exchange) -> None:
        slot = len(self._sample)
        if slot == SAMPLED_REPLIES:
            slot = self._rng.randrange(self.replies)
        if slot < SAMPLED_REPLIES:
            context = exchange.context[-1].text if exchange.context else None
            self._sample[slot : slot + 1] = [_Sampled(group, context, exchange.reply.text)]

    def estimates(self, resampler: Resampler, relevance: bool = True) -> dict[str, Estimate]:
        found = {
            name: resampler.mean(
                np.array(self._totals[name]), np.array(self._counts[name]), f.is_rate
            )
            for name, f in FIGURES.items()
            if name not in OVER_SAMPLES or self.replies > self.contexts
        }
        groups, _, replies = zip(*self._sample, strict=True)
        found |= {f"distinct_{n}": resampler.distinct(groups, replies, n) for n in (1, 2)}
        alike = np.array(opens_commonly(replies), float)
        found["commonest_opening"] = resampler.mean_of(groups, alike, is_rate=True)
        if relevance and (answers := [row for row in self._sample if row.context]):
            groups, contexts, replies = zip(*answers, strict=True)
            own, others = similarities(contexts, replies)
            found["relevance"] = resampler.mean_of(groups, own, is_rate=False)
            found["relevance_shuffled"] = resampler.mean_of(groups, others, is_rate=False)
        return {name: estimate for name, estimate in found.items() if estimate}
