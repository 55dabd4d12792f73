"""Which tactic to use, learned as a bandit from the scores that PPO learns the words from."""

from collections.abc import Mapping, Sequence
from math import exp, log
from statistics import fmean, pstdev

# A tactic's worth is a running mean of about its last 50 scores, in standard deviations.
STEP = 0.02
# One that is worth this much more than another is chosen e times as often.
TEMPERATURE = 0.25
# This share is spread evenly, since a tactic that fails today may suit what is written later.
EXPLORATION = 0.2
LOGGED = "tactic_"


class TacticChoice:
    """`mix` is all its state, so a run resumes from its log and a folder from its manifest."""

    def __init__(self, names: Sequence[str], start: Mapping[str, float] | None = None) -> None:
        even = dict.fromkeys(names, 1 / len(set(names)))
        self.mix = dict(start) if start and start.keys() == even.keys() else even

    def learn(self, tactics: Sequence[str], scores: Sequence[float]) -> None:
        if not scores or not (spread := pstdev(scores)):
            return
        floor, mean = EXPLORATION / len(self.mix), fmean(scores)
        worth = {n: TEMPERATURE * log(max(share - floor, 1e-9)) for n, share in self.mix.items()}
        # Scores are relative to the present mix, and so worth must be.
        usual = sum(self.mix[name] * worth[name] for name in worth)
        for name, score in zip(tactics, scores, strict=True):
            if name in worth:  # `plain` stands in when none of them fits.
                worth[name] += STEP * (usual + (score - mean) / spread - worth[name])
        odds = {name: exp(value / TEMPERATURE) for name, value in worth.items()}
        total = sum(odds.values())
        self.mix = {name: floor + (1 - EXPLORATION) * odds[name] / total for name in odds}

    def logged(self) -> dict[str, float]:
        return {LOGGED + name: share for name, share in self.mix.items()}

    def restore(self, row: Mapping[str, float]) -> None:
        self.mix = {name: row.get(LOGGED + name, share) for name, share in self.mix.items()}
