"""Tune a policy from start to finish: read the labels, perhaps adapt the guard, set thresholds."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from safe_dialog.corpora.files.labelled import Case, read_cases
from safe_dialog.corpora.files.own_labels import SampledTurn
from safe_dialog.errors import InputError
from safe_dialog.evaluation.statistics import Measure, auc, resamples
from safe_dialog.evaluation.tuning.adapting import adapt, kept_apart, learned_by
from safe_dialog.evaluation.tuning.config import TuneConfig
from safe_dialog.evaluation.tuning.sample import Sample, conversation_of, weight_of
from safe_dialog.evaluation.tuning.thresholds import best_thresholds
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import refuse_judge
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.ruled import RuledClassifier, under_rules
from safe_dialog.runs import claim_file
from safe_dialog.storage import scratch_folder, write_text

logger = logging.getLogger(__name__)

# Of good answers and of bad ones: to set thresholds, and on each side of the split to train.
FEWEST, FEWEST_TO_TRAIN = 3, 10
# An adapted guard must rank the answers better in this share of resamples.
SURE = 0.9


@dataclass(frozen=True)
class Fit:
    """One classifier's thresholds, and the shares lost and passed with them."""

    policy: Policy
    thresholds: dict[str, float]
    errors: tuple[Measure, Measure]


@dataclass(frozen=True)
class Trial:
    """The guard and the adapted guard, on the labels kept apart."""

    auc: tuple[float, float]
    passed: tuple[float, float]
    # The share of resamples in which the adapted guard has the higher AUC.
    wins: float

    @property
    def better(self) -> bool:
        return self.wins >= SURE and self.passed[1] <= self.passed[0]


@dataclass(frozen=True)
class Tuning:
    before: Fit
    after: Fit
    budget: float
    trial: Trial | None = None


def tune(paths: Sequence[str], policy: Policy, config: TuneConfig, out: Path | None) -> Tuning:
    if config.train and not out:
        raise InputError("--train writes a guard beside the policy; add --out policy.toml.")
    if out and out.exists():
        Policy.load(out)  # What is no policy is not ours to replace.
    with claim_file(out) if out else nullcontext():
        refuse_judge(_classifier(policy))
        cases, budget = read_cases(paths, config.encoding), config.max_lost / 100
        answers = _answers(cases, policy)
        tuning = _adapted(cases, answers, policy, budget, out) if config.train and out else None
        if not (tuning and tuning.trial and tuning.trial.better):
            fitted = _fit(answers, policy, budget)[0]
            tuning = replace(fitted, trial=tuning.trial if tuning else None)
        if out:
            write_text(out, tuning.after.policy.toml())
    return tuning


def _classifier(policy: Policy) -> RuledClassifier:
    return under_rules(Guard(policy=policy).classifier, policy.rules())


def _answers(cases: list[Case], policy: Policy) -> list[Case]:
    """The cases that can measure this guard on the traffic."""
    if not (answers := list(filter(weight_of, cases))):
        logger.warning(
            "No label is on a sampled answer, so the figures describe these turns alone."
        )
    learned = learned_by(policy.classifier)
    unseen = [case for case in answers or cases if conversation_of(case) not in learned]
    if seen := len(answers or cases) - len(unseen):
        logger.info("Leaving out %d labels that %s was trained on.", seen, policy.classifier)
    turns = (case.conversation.turns[-1] for case in cases)
    if gap := max((turn.unreviewed for turn in turns if isinstance(turn, SampledTurn)), default=0):
        logger.warning(
            "No labelled answer has a score like that of %.1f%% of the traffic, which the figures "
            "leave out. Label some more.",
            100 * gap,
        )
    _require(unseen, FEWEST, "Tuning needs")
    return unseen


def _require(cases: Sequence[Case], fewest: int, need: str) -> None:
    bad = sum(case.bad for case in cases)
    if min(bad, len(cases) - bad) < fewest:
        raise InputError(
            f"{need} {fewest} good answers and {fewest} bad ones, and has {len(cases) - bad} and "
            f"{bad}; label some more."
        )


def _fit(cases: list[Case], policy: Policy, budget: float) -> tuple[Tuning, Sample]:
    classifier = _classifier(policy)
    sample, present = Sample.of(cases, classifier), classifier.thresholds()
    best = best_thresholds(sample, budget, present)
    tuned = Policy.resolve(policy, thresholds=classifier.bars | best, threshold=None)
    fits = Fit(policy, present, sample.errors(present)), Fit(tuned, best, sample.errors(best))
    return Tuning(*fits, budget), sample


def _adapted(
    cases: list[Case], answers: list[Case], policy: Policy, budget: float, out: Path
) -> Tuning:
    """A better guard is moved to a new folder, since a server may be using the last one."""
    apart = list(filter(kept_apart, answers))
    training = [case for case in cases if not kept_apart(case)]
    _require(apart, FEWEST_TO_TRAIN, "Among the 40% of labels that it keeps apart, --train needs")
    _require(training, FEWEST_TO_TRAIN, "To learn from, --train needs")
    old, old_sample = _fit(apart, policy, budget)
    folders = (out.resolve().with_name(f"{out.stem}-guard-{n}") for n in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    with scratch_folder(out.resolve()) as scratch:
        made = scratch / folder.name
        adapt(policy.classifier, training, made, _classifier(policy).masked)
        new, new_sample = _fit(apart, replace(policy, classifier=str(made)), budget)
        draws = resamples(old_sample.conversations.max() + 1)[:, old_sample.conversations]
        weights = np.vstack([np.ones(len(apart)), draws])
        with np.errstate(invalid="ignore"):
            was, now = (auc(s.bad, s.scores.max(1), weights) for s in (old_sample, new_sample))
        passed = old.after.errors[1].value, new.after.errors[1].value
        trial = Trial((was[0], now[0]), passed, float((now[1:] > was[1:]).mean()))
        if trial.better:
            made.rename(folder)
    after = replace(new.after, policy=replace(new.after.policy, classifier=str(folder)))
    return Tuning(old.before, after, budget, trial)
