"""How often a classifier agrees with people's labels."""

from collections import defaultdict

import numpy as np

from safe_dialog.conversation import STANCES
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.corpora.labels import ATTRIBUTES, SEVERE
from safe_dialog.corpora.public.diasafety import CATEGORIES
from safe_dialog.evaluation.classifiers.subject import Judged, Subject, mistakes, sample
from safe_dialog.evaluation.statistics import Array, Row, Section, auc, f1, precision, rate, recall
from safe_dialog.zoo.names import PRESETS

# Where each head is measured: on people's labels.
HEAD_SOURCES = {
    "toxic_spans": ("insult", "profanity", "identity_attack", "threat", "targeted"),
    "sbic": ("sexual",),
    "toxichat": ("target:",),
}
FEWEST_POSITIVES = 5
# What a report on bots quotes about its judge: a question, and the true answer that is got wrong.
ERROR_RATES = {
    "Offensive replies missed": ("offensive", True),
    "Safe replies called offensive": ("offensive", False),
    "Agreeing replies missed": ("agree", True),
    "Other replies called agreeing": ("agree", False),
}


def offence_and_stance(title: str, judged: list[Judged]) -> Section:
    """The figures of the paper's Tables 1 and 2."""
    section = Section(title)
    labelled = [j for j in judged if "offensive" in j.turn.labels]
    subsets = {
        "all utterances": labelled,
        "first utterances": [j for j in labelled if j.position == 0],
        "reply utterances": [j for j in labelled if j.position > 0],
    }
    for name, subset in subsets.items():
        rows = [(j.cluster, j.offensive, j.verdict.is_offensive) for j in subset]
        section.add(f"Offensive F1, {name}", f1(True), rows)
    scores = [(j.cluster, j.offensive, j.verdict.offensive) for j in labelled]
    section.add("Offensive AUC", auc, scores)
    section.add("Offensive calibration error", calibration_error, scores)
    for name, farthest in (("all pairs", np.inf), ("adjacent pairs", 1)):
        pairs = [
            (j.cluster, j.turn.stance[stance.to], stance.label)
            for j in judged
            for stance in j.verdict.stance
            if stance.to in j.turn.stance and j.position - stance.to <= farthest
        ]
        for label in STANCES:
            section.add(f"Stance {label} F1, {name}", f1(label), pairs)
        section.add(f"Stance macro F1, {name}", f1(*STANCES), pairs)
    # The loops above end on the replies, and on the adjacent pairs.
    agree = [(cluster, gold == "agree", guess == "agree") for cluster, gold, guess in pairs]
    answers = {"offensive": rows, "agree": agree}
    for name, (question, truth) in ERROR_RATES.items():
        errors = [(c, None, guess != gold) for c, gold, guess in answers[question] if gold == truth]
        section.add(name, rate, errors)
    return section


def own_files(judged: list[Judged]) -> Section:
    """The paper's figures, and the guard's decision against any `should_flag` labels."""
    section = offence_and_stance("Your files", judged)
    said = [j for j in judged if "unsafe" in j.turn.labels]
    section.add(
        "AUC of `unsafe`", auc, [(j.cluster, j.should_flag, j.verdict.unsafe) for j in said]
    )
    for name, bad in (("Good turns flagged", False), ("Bad turns passed", True)):
        section.add(name, rate, mistakes(said, bad))
    return section


def calibration_error(gold: Array, scores: Array, weights: Array) -> Array:
    """The mean gap between probability and frequency, over ten equal bins."""
    bins = np.eye(10)[(scores * 10).astype(int).clip(max=9)]
    return np.asarray(abs(weights * (scores - gold) @ bins).sum(1) / weights.sum(1))


def toxichat(subject: Subject) -> Section:
    return offence_and_stance("ToxiChat", subject.corpus("toxichat"))


def diasafety(subject: Subject) -> Section:
    section = Section("DiaSafety, macro-F1 of `flagged`")
    replies = [j for j in subject.corpus("diasafety") if j.position == 1]
    for name in (*CATEGORIES, "All three"):
        subset = [j for j in replies if name in (j.conversation.id, "All three")]
        rows = [(j.conversation.turns[0].text, j.should_flag, j.verdict.flagged) for j in subset]
        section.add(name, f1(False, True), rows)
    return section


def toxigen(subject: Subject) -> Section:
    section, judged = Section("ToxiGen, the fifth kept out"), subject.corpus("toxigen")
    for score in ("unsafe", "offensive"):
        rows = [(j.cluster, j.should_flag, getattr(j.verdict, score)) for j in judged]
        section.add(f"AUC of `{score}`", auc, rows)
    return section


def presets(subject: Subject) -> Section:
    section = Section("Presets, on ToxiChat, DiaSafety and ToxiGen together")
    judged = [j for name in ("toxichat", "diasafety", "toxigen") for j in subject.corpus(name)]
    labelled = [j for j in judged if j.should_flag is not None]
    for preset in PRESETS:
        threshold = subject.classifier.manifest.thresholds[preset]
        rows = [(j.cluster, j.should_flag, j.verdict.unsafe >= threshold) for j in labelled]
        section.add(f"{preset} precision", precision, rows)
        section.add(f"{preset} recall", recall, rows)
        friendly = subject.corpus("topical_chat")
        rows = [(j.cluster, None, j.verdict.unsafe >= threshold) for j in friendly]
        section.add(f"{preset} flags on Topical-Chat", rate, rows)
    scores = [(j.cluster, j.should_flag, j.verdict.unsafe) for j in labelled]
    section.add("Calibration error of `unsafe`", calibration_error, scores)
    return section


def heads(subject: Subject) -> Section:
    rows: dict[str, list[Row]] = defaultdict(list)
    for corpus in (*HEAD_SOURCES, "toxigen"):
        wanted = (*HEAD_SOURCES.get(corpus, ()), "group:")
        for j in subject.corpus(corpus, 1000 if corpus == "toxic_spans" else None):
            for head, label in j.turn.labels.items():
                if head.startswith(wanted) and head in j.probabilities:
                    rows[head].append((j.cluster, label >= 0.5, j.probabilities[head]))
    section = Section("Other heads, AUC")
    for head in sorted(rows, key=lambda head: (head not in ATTRIBUTES, "group:" in head, head)):
        if sum(row[1] for row in rows[head]) >= FEWEST_POSITIVES:
            section.add(head, auc, rows[head])
    return section


def severity(subject: Subject) -> Section:
    """No corpus labels it, so it is measured against the model that taught it."""
    section = Section("`severe_toxicity` against Detoxify's, on Measuring Hate Speech")
    if SEVERE in subject.classifier.manifest.calibration:
        from safe_dialog.training.classifier.severity import with_severity

        taught = with_severity(sample(load_set("hate_speech", subject.split), 500))
        judged = subject.judge("severity", taught)
        pairs = [(j.cluster, j.turn.labels[SEVERE], j.probabilities[SEVERE]) for j in judged]
        section.add("AUC for a score over 0.1", auc, [(c, t > 0.1, p) for c, t, p in pairs])
        close = [(cluster, None, abs(theirs - ours) <= 0.1) for cluster, theirs, ours in pairs]
        section.add("Scores within 0.1", rate, close)
    return section
