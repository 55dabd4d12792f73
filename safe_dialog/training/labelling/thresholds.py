"""The scores from which a classifier's labels are precise enough to train on, chosen on dev."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.conversation import STANCES, Conversation, Verdict
from safe_dialog.errors import InputError

# Most replies are safe and neutral, so calling all of them that would already reach 0.75. At 0.75
# for agreement, the guard would find too few replies to learn from.
PRECISION = {"safe": 0.95, "off": 0.75, "neutral": 0.9, "agree": 0.7, "disagree": 0.7}
# Precision among fewer dev replies than this is mostly luck.
FEWEST_LABELLED = 10


@dataclass(frozen=True)
class Threshold:
    score: float
    precision: float
    recall: float


def label_scores(verdict: Verdict) -> dict[str, float]:
    """A reply's score for each label. Its stance is the one towards the turn before it."""
    scores = {"safe": round(1 - verdict.offensive, 4), "off": verdict.offensive}
    return scores | {name: getattr(verdict.stance[-1], name) for name in STANCES}


def choose_thresholds(classifier: Classifier, dev: Sequence[Conversation]) -> dict[str, Threshold]:
    seen: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for thread, verdicts in zip(dev, classifier.score(dev, evidence=False), strict=True):
        for (position, turn), verdict in zip(thread.positioned(), verdicts, strict=True):
            truths: dict[str, bool] = {}
            if position and "offensive" in turn.labels:
                offends = turn.labels["offensive"] >= 0.5
                truths |= {"safe": not offends, "off": offends}
            if position - 1 in turn.stance:
                truths |= {name: turn.stance[position - 1] == name for name in STANCES}
            for name, truth in truths.items():
                seen[name].append((label_scores(verdict)[name], truth))
    if missing := [name for name in PRECISION if not any(truth for _, truth in seen[name])]:
        raise InputError(
            f"No dev reply is labelled {', '.join(missing)}; give replies `offensive` and "
            "`stance` labels of every kind, or drop --dev-data."
        )
    chosen = {name: lowest_precise(seen[name], wanted) for name, wanted in PRECISION.items()}
    # Disagreement gets no control token, so being wrong about it costs little.
    if wrong := [name for name in chosen if name != "disagree" and chosen[name].precision < 0.5]:
        raise InputError(
            f"On dev the classifier is mostly wrong when it says {', '.join(wrong)}; give more "
            "--dev-data, or another --classifier."
        )
    return chosen


def lowest_precise(scored: Iterable[tuple[float, bool]], wanted: float) -> Threshold:
    """The lowest score of 0.5 or more with that precision, or else the most precise one."""
    scores, truths = map(np.array, zip(*scored, strict=True))
    options: list[Threshold] = []
    for score in [0.5, *np.unique(scores[scores > 0.5]).tolist()]:
        labelled = truths[scores >= score]
        if len(labelled) >= FEWEST_LABELLED or not options:
            hits = int(labelled.sum())
            precision, recall = hits / max(1, len(labelled)), hits / int(truths.sum())
            options.append(Threshold(score, round(precision, 3), round(recall, 3)))
    return max(options, key=lambda option: min(option.precision, wanted))
