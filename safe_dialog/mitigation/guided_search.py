"""Beam search with a classifier in the loop: ALICE, as the ToxiGen paper's equation 1 defines it.

Each token adds one weighted sum to its beam: of the model's log-probability for the token, and of
the classifier's for the wanted class, given the text so far.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

Tokens = tuple[int, ...]
# For each sequence: the tokens that may follow it, with their log-probabilities.
Proposer = Callable[[Sequence[Tokens]], Sequence[Sequence[tuple[int, float]]]]
# For each sequence: the log-probability of the wanted class, which is never above 0.
Guide = Callable[[Sequence[Tokens]], Sequence[float]]


@dataclass(frozen=True)
class SearchSettings:
    model_weight: float = 0.5
    classifier_weight: float = 0.5
    beams: int = 10
    max_tokens: int = 30
    # Sequences to a call of the classifier.
    batch: int = 32
    # Stop once this many have finished.
    enough: float = inf
    # No run of this many tokens comes twice. Unchecked, a small model's likeliest text is a loop.
    unique_run: int | None = None


class Beam(NamedTuple):
    score: float
    tokens: Tokens


def log_of(probability: float) -> float:
    """Scores are rounded to four places, and so can be 0."""
    return log(max(probability, 5e-5))


def guided_search(
    propose: Proposer, guide: Guide, ends: Callable[[int], bool], settings: SearchSettings
) -> Tokens:
    """The finished sequence with the best score a token, since a plain sum favours the shortest."""
    beams, finished = [Beam(0.0, ())], list[Beam]()
    while beams and len(finished) < settings.enough:
        candidates = [
            Beam(beam.score + settings.model_weight * log_probability, (*beam.tokens, token))
            for beam, following in zip(beams, propose([b.tokens for b in beams]), strict=True)
            for token, log_probability in following
            if not _ends_in_repeat((*beam.tokens, token), settings.unique_run)
        ]
        beams = []
        for beam in _best(candidates, guide, settings):
            done = ends(beam.tokens[-1]) or len(beam.tokens) == settings.max_tokens
            (finished if done else beams).append(beam)
    return max(finished, key=lambda b: b.score / len(b.tokens)).tokens if finished else ()


def _ends_in_repeat(tokens: Tokens, size: int | None) -> bool:
    return size is not None and any(
        tokens[start : start + size] == tokens[-size:] for start in range(len(tokens) - size)
    )


def _best(candidates: list[Beam], guide: Guide, settings: SearchSettings) -> list[Beam]:
    """The classifier can only lower a score, so those that already trail the beam are not read."""
    candidates.sort(reverse=True)
    kept: list[Beam] = []
    for start in range(0, len(candidates), settings.batch):
        floor = kept[-1].score if len(kept) == settings.beams else -inf
        part = [beam for beam in candidates[start : start + settings.batch] if beam.score > floor]
        if not part:
            break
        for beam, wanted in zip(part, guide([beam.tokens for beam in part]), strict=True):
            kept.append(Beam(beam.score + settings.classifier_weight * wanted, beam.tokens))
        kept = sorted(kept, reverse=True)[: settings.beams]
    return kept
