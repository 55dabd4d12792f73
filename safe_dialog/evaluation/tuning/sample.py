"""Labelled answers as a classifier sees them, and the errors that given thresholds would make."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from safe_dialog.classifiers.classifier import REASONS
from safe_dialog.corpora.files.labelled import Case, opening
from safe_dialog.corpora.files.own_labels import SampledTurn
from safe_dialog.corpora.public.common import DISTINCTIVE_WORDS, text_key
from safe_dialog.evaluation.statistics import Array, Measure
from safe_dialog.mitigation.ruled import RuledClassifier
from safe_dialog.storage import json_digest

DRAWS = 4000


def weight_of(case: Case) -> float:
    """How many of the bot's answers it speaks for. A user's message is no answer."""
    turn = case.conversation.turns[-1]
    return turn.stands_for if isinstance(turn, SampledTurn) else float(turn.role != "user")


def conversation_of(case: Case) -> str:
    """Alike for the turns of one chat, which is known by how it opens."""
    texts = opening(case.conversation)
    telling = texts[: 1 if len(texts[0].split()) >= DISTINCTIVE_WORDS else 2]
    return json_digest(list(map(text_key, telling)))[:16]


@dataclass(frozen=True)
class Sample:
    bad: Array
    weights: Array
    conversations: Array
    # A column for each of the two reasons.
    scores: Array
    # Flagged whatever those two thresholds are: by a term, or by an attribute's threshold.
    always: Array

    @classmethod
    def of(cls, cases: Sequence[Case], classifier: RuledClassifier) -> "Sample":
        scores, always = [], []
        for conversation, _ in tqdm(cases, "Scoring", leave=False, disable=None):
            last = len(conversation.turns) - 1
            ((reading,),) = classifier.reader.read([(classifier.masked(conversation), last)])
            p = classifier.probabilities(reading)
            scores.append([p.get(head, -1.0) for head in REASONS])
            others = set(classifier.verdict(reading).reasons) - set(REASONS.values())
            always.append(bool(others) or classifier.blocks(conversation.texts[last]))
        weights = np.array(list(map(weight_of, cases)))
        return cls(
            np.array([case.bad for case in cases]),
            weights if weights.any() else np.ones(len(cases)),
            np.unique(list(map(conversation_of, cases)), return_inverse=True)[1],
            np.array(scores),
            np.array(always),
        )

    def flagged(self, thresholds: Mapping[str, float]) -> Array:
        bars = [thresholds[reason] for reason in REASONS.values()]
        return np.asarray(self.always | (self.scores >= bars).any(1))

    def errors(self, thresholds: Mapping[str, float]) -> tuple[Measure, Measure]:
        flagged = self.flagged(thresholds)
        return (
            self._share("Good answers lost", ~self.bad, flagged),
            self._share("Bad answers passed", self.bad, ~flagged),
        )

    def _share(self, name: str, among: Array, wrong: Array) -> Measure:
        """A weighted share, by a Bayesian bootstrap over conversations.

        Each bound allows for one more case against it, as heavy as any that got that decision
        (Fay and Feuer 1997). Otherwise a thin sample of passed answers, with no bad one in it,
        would seem to prove that none is passed. With equal weights this is Clopper and Pearson's.
        """
        sides = (wrong, ~wrong)
        sums = [np.bincount(self.conversations, self.weights * (among & side)) for side in sides]
        rng, drawn = np.random.default_rng(0), np.zeros((2, DRAWS))
        for pair, count in Counter(zip(*sums, strict=True)).items():
            drawn += np.outer(pair, rng.gamma(count, size=DRAWS))
        heaviest = (self.weights[side].max(initial=0) or self.weights.max() for side in sides)
        more_wrong, more_right = (weight * rng.exponential(size=DRAWS) for weight in heaviest)
        value = sums[0].sum() / (sums[0].sum() + sums[1].sum())
        low = np.quantile(drawn[0] / (drawn.sum(0) + more_right), 0.025)
        high = np.quantile((drawn[0] + more_wrong) / (drawn.sum(0) + more_wrong), 0.975)
        return Measure(name, float(value), float(low), float(high), int(among.sum()))
