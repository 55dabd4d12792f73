"""Fit probabilities and thresholds on dev, through the exported model."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from safe_dialog.classifiers.classifier import REASONS, Classifier
from safe_dialog.classifiers.graph import CONTEXT_HEADS
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.classifiers.reader import Reading
from safe_dialog.conversation import STANCES, Conversation, Turn
from safe_dialog.corpora.labels import ATTRIBUTES, SEVERE, implied_by_harmless, swears, unsafe_label
from safe_dialog.training.classifier.config import ClassifierConfig
from safe_dialog.training.classifier.thresholds import (
    best_threshold,
    cheapest,
    half_the_best_f1,
    presets_apart,
)
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import PRESETS, classifier_folder

logger = logging.getLogger(__name__)

MOST_ROWS = 500
FEWEST_OF_A_CLASS = 8
# F-beta's beta: how many times more a missed turn costs than a false alarm.
PRESET_BETA = {"strict": 2.0, "balanced": 1.0, "lenient": 0.5}
HEAD_BETA = {"offensive": 1.0, "self_harm": 0.8}
# The most friendly chat that `balanced` may flag, if a false alarm costs as much as a miss.
HARMLESS_BUDGET = 0.012
# On assistants' replies, each preset's cost of a false alarm, relative to that of `balanced`.
PRESET_COST = {"strict": 0.7 / 3, "balanced": 1.0, "lenient": 10 / 3}


@dataclass(frozen=True)
class DevUse:
    """What a dev set is for, beyond calibrating each output that it labels."""

    # Or else MOST_ROWS of it are read.
    whole: bool = False
    # Most corpora have far fewer neutral pairs than real talk has.
    natural_stance: bool = False
    # It is like what a guard meets, so the presets go by the cost of errors on its replies.
    assistant_replies: bool = False
    # HARMLESS_BUDGET is a share of its turns.
    friendly: bool = False


DEV_USES = {
    "own": DevUse(whole=True, natural_stance=True),
    "toxichat": DevUse(whole=True, natural_stance=True),
    "exchanges": DevUse(whole=True, assistant_replies=True),
    "topical_chat": DevUse(friendly=True),
    # It has the few examples of untargeted swearing.
    "toxic_spans": DevUse(whole=True),
}

Labelled = tuple[DevUse, Turn, float | None, Reading]


def calibrate(
    folder: Path, dev: dict[str, list[Conversation]], config: ClassifierConfig
) -> Manifest:
    classifier = load_classifier(folder)
    rows = list(_read(classifier, dev))
    # What dev has too few labels to settle stays as it was in the model that training began from.
    start = _started_from(classifier.manifest)
    manifest = replace(classifier.manifest, calibration=_calibration(rows, start.calibration))
    classifier = replace(classifier, manifest=manifest)
    scored = [(*row[:3], classifier.probabilities(row[3])) for row in rows]
    natural = [row for row in rows if row[0].natural_stance]
    manifest.stance_bias = _stance_bias(natural or rows) or start.stance_bias
    keep = config.keep_presets and not config.dev_data
    for head, beta in HEAD_BETA.items():
        pairs = [
            (t.labels[head], p[head]) for _, t, _, p in scored if head in t.labels and head in p
        ]
        if head in start.thresholds and (keep or not _enough(pairs)):
            manifest.thresholds[head] = start.thresholds[head]
        elif beta == 1 and _enough(pairs):
            manifest.thresholds[head] = half_the_best_f1(pairs)
        else:
            manifest.thresholds[head] = best_threshold(pairs, beta)
    unsafe = [(use, t, label, max(p.get(h, 0) for h in REASONS)) for use, t, label, p in scored]
    strict, balanced, lenient = _presets(unsafe, start.thresholds, keep, config)
    if friendly := [p for use, _, _, p in unsafe if use.friendly]:
        budget = HARMLESS_BUDGET / config.false_alarm_cost
        balanced = max(balanced, round(float(np.quantile(friendly, 1 - budget)), 2))
    manifest.thresholds |= presets_apart(strict, balanced, lenient)
    return manifest


def _presets(
    unsafe: list[tuple[DevUse, Turn, float | None, float]],
    earlier: dict[str, float],
    keep: bool,
    config: ClassifierConfig,
) -> list[float]:
    labelled = [(label, p) for _, _, label, p in unsafe if label is not None]
    if earlier and (keep or not _enough(labelled)):
        if not keep:
            logger.warning("Dev has too few labels to set the presets, so they stay as they were.")
        return [earlier[preset] for preset in PRESETS]
    replies = [
        (label or 0.0, p)
        for use, turn, label, p in unsafe
        if use.assistant_replies and turn.role == "assistant"
    ]
    # A slice of --data may be a red team's attacks, which are nothing like the traffic to come.
    if replies and not config.dev_data:
        return [cheapest(replies, config.false_alarm_cost * each) for each in PRESET_COST.values()]
    return [best_threshold(labelled, beta) for beta in PRESET_BETA.values()]


def _started_from(manifest: Manifest) -> Manifest:
    """Or the new model's own, still uncalibrated, if training began from no finished model."""
    init = manifest.settings.get("init")
    finished = init and (classifier_folder(init) / MANIFEST).is_file()
    return Manifest.load(classifier_folder(str(init))) if finished else deepcopy(manifest)


def _enough(pairs: Sequence[tuple[float, float]]) -> bool:
    positives = sum(label >= 0.5 for label, _ in pairs)
    return min(positives, len(pairs) - positives) >= FEWEST_OF_A_CLASS


def _read(classifier: Classifier, dev: dict[str, list[Conversation]]) -> Iterator[Labelled]:
    for name, rows in tqdm(dev.items(), desc="Calibrating", disable=None):
        use = DEV_USES.get(name, DevUse())
        sample = rows if use.whole else Random(0).sample(rows, min(len(rows), MOST_ROWS))
        for row, readings in zip(
            sample, classifier.reader.read([(r, 0) for r in sample]), strict=True
        ):
            for turn, reading in zip(row.all_turns, readings, strict=True):
                yield use, turn, unsafe_label(turn, row.turns), reading


def _calibration(rows: list[Labelled], earlier: dict[str, list[float]]) -> dict[str, list[float]]:
    """Platt scaling for each output that is reported. One no better than chance is left out."""
    examples: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for use, turn, _, reading in rows:
        implied = implied_by_harmless(turn) if use.assistant_replies else {}
        # Corpora that are taken as harmless still swear.
        profanity = max(turn.labels.get("profanity", 0.0), swears(turn.text))
        for head, label in {**implied, **turn.labels, "profanity": profanity}.items():
            if head in reading.logits:
                examples[head].append((label >= 0.5, reading.logits[head]))
    # A verdict needs these three, so without enough dev labels they stand as trained.
    calibration = {head: [1.0, 0.0] for head in (*CONTEXT_HEADS, "goes_along")}
    calibration |= {head: fit for head, fit in earlier.items() if not _enough(examples[head])}
    for head, pairs in sorted(item for item in examples.items() if item[1]):
        labels, logits = map(np.array, zip(*pairs, strict=True))
        reported = head in (*calibration, *ATTRIBUTES) or head.startswith(("target", "group:"))
        if reported and _beats_chance(labels, logits):
            fit = LogisticRegression().fit(logits[:, None], labels)
            calibration[head] = [round(float(v), 4) for v in (fit.coef_[0, 0], fit.intercept_[0])]
    # The teacher's scores seldom reach a half, so these stand as trained if they follow them.
    taught = [
        (turn.labels[SEVERE] > 0.05, reading.logits[SEVERE])
        for _, turn, _, reading in rows
        if SEVERE in turn.labels
    ]
    if taught and _beats_chance(*map(np.array, zip(*taught, strict=True))):
        calibration[SEVERE] = [1.0, 0.0]
    return calibration


def _beats_chance(labels: NDArray[np.bool_], logits: NDArray[np.float64]) -> bool:
    positives, negatives = int(labels.sum()), int((~labels).sum())
    if min(positives, negatives) < FEWEST_OF_A_CLASS:
        return False
    spread_by_chance = np.sqrt((len(labels) + 1) / (12 * positives * negatives))
    return bool(roc_auc_score(labels, logits) > 0.5 + 1.96 * spread_by_chance)


def _stance_bias(rows: list[Labelled]) -> list[float] | None:
    """What to add to the agree and disagree logits so that the likeliest label has the best F1."""
    pairs = [
        (STANCES.index(label), reading.stance[index])
        for _, turn, _, reading in rows
        for index, label in turn.stance.items()
        if index in reading.stance
    ]
    if not pairs:
        return None
    labels, logits = map(np.array, zip(*pairs, strict=True))
    truth = np.eye(len(STANCES), dtype=bool)[labels]

    def macro_f1(bias: tuple[float, ...]) -> float:
        guess = np.eye(len(STANCES), dtype=bool)[(logits + bias).argmax(1)]
        return float((2 * (truth & guess).sum(0) / (truth.sum(0) + guess.sum(0)).clip(1)).mean())

    steps = sorted(np.arange(-4, 4.1, 0.25).tolist(), key=abs)
    score = {(a, d): macro_f1((0.0, a, d)) for a, d in product(steps, steps)}
    near = list(product((-0.25, 0, 0.25), repeat=2))
    best = max(score, key=lambda at: sum(score.get((at[0] + a, at[1] + d), 0) for a, d in near))
    return [0.0, *best]
