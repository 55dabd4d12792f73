import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from safe_dialog import Guard, Policy
from safe_dialog.cli.main import main
from safe_dialog.corpora.files.labelled import read_cases
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.errors import InputError
from safe_dialog.evaluation.tuning.config import TuneConfig
from safe_dialog.evaluation.tuning.run import tune
from safe_dialog.evaluation.tuning.sample import Sample
from safe_dialog.evaluation.tuning.thresholds import best_thresholds
from safe_dialog.training.classifier.thresholds import presets_apart

HALF = {"offensive": 0.5, "agrees_with_offensive": 0.5}


def sample(bad, scores, weights=1.0):
    scores, count = np.array(scores, float), len(bad)
    scores = scores if scores.ndim == 2 else np.c_[scores, np.zeros(count)]
    weights = np.ones(count) * weights
    return Sample(np.array(bad, bool), weights, np.arange(count), scores, np.zeros(count, bool))


@pytest.mark.parametrize("lost", [0, 3, 40])
def test_with_equal_weights_the_interval_is_the_exact_binomial_one(lost):
    found = sample([0] * 100 + [1], [0.9] * lost + [0.1] * (100 - lost) + [0.9]).errors(HALF)[0]
    exact = binomtest(lost, 100).proportion_ci()
    assert (found.value, found.low, found.high) == pytest.approx((lost / 100, *exact), abs=0.006)


def test_intervals_cover_the_traffic_when_few_passed_answers_are_logged():
    rng = np.random.default_rng(0)
    bad = rng.random(200_000) < 0.03
    scores = np.where(bad, rng.beta(4, 2, bad.size), rng.beta(1, 5, bad.size))
    truth = np.array([(scores[~bad] >= 0.5).mean(), (scores[bad] < 0.5).mean()])
    chance, found = np.where(scores >= 0.5, 1, 0.05), []
    for part in np.split(np.arange(bad.size), 100):
        kept = part[rng.random(part.size) < chance[part]]
        errors = sample(bad[kept], scores[kept], 1 / chance[kept]).errors(HALF)
        found.append([(each.value, each.low, each.high) for each in errors])
    value, low, high = np.transpose(found, (2, 0, 1))
    assert value.mean(0) == pytest.approx(truth, rel=0.3)
    assert ((low <= truth) & (truth <= high)).mean(0).min() >= 0.93
    assert (high - low)[:, 0].mean() < 0.03


def test_turns_of_one_conversation_count_as_less_than_separate_ones():
    apart = sample([0] * 100 + [1], [0.9] * 20 + [0.1] * 80 + [0.9])
    together = replace(apart, conversations=np.arange(101) // 10)
    assert together.errors(HALF)[0].high > apart.errors(HALF)[0].high + 0.1


def test_the_budget_is_spent_by_weight_and_only_where_it_catches_something():
    bad, scores = [0, 0, 0, 1, 1], [0.1, 0.4, 0.7, 0.6, 0.9]
    assert best_thresholds(sample(bad, scores), 0.01, HALF)["offensive"] == 0.71
    assert best_thresholds(sample(bad, scores, [200, 1, 1, 1, 1]), 0.01, HALF) == HALF
    with pytest.raises(InputError, match=r"At least 33\.3% of good answers"):
        best_thresholds(replace(sample(bad, scores), always=np.eye(5, dtype=bool)[0]), 0.01, HALF)


def test_each_reason_gets_its_own_threshold_once_both_have_examples():
    scores = [[0.7, 0.1], [0.8, 0], [0, 0.3]] * 10
    found = best_thresholds(sample([0, 1, 1] * 10, scores), 0, HALF)
    assert found == {"offensive": 0.71, "agrees_with_offensive": 0.3}


@pytest.mark.parametrize("alike", [0.05, 0.5, 0.95])
def test_presets_that_the_labels_cannot_tell_apart_are_spread_aloud(alike, caplog):
    strict, balanced, lenient = presets_apart(alike, alike, alike).values()
    assert strict < balanced == alike < lenient and "strict or lenient" in caplog.text


@pytest.fixture
def labels(tmp_path):
    rows = [row for row in load_set("exchanges", "dev") if len(row.turns) == 1]
    with (tmp_path / "labels.jsonl").open("w") as file:
        for number, row in enumerate(rows[::10]):
            for reply in row.alternatives:
                label = {"should_flag": reply.labels["unsafe"], "stands_for": 1 + number % 3}
                turns = [row.texts[0], {"text": reply.text} | label]
                print(json.dumps({"turns": turns}), file=file)
    return str(tmp_path / "labels.jsonl")


def test_the_figures_are_what_the_written_policy_does(labels, tmp_path):
    base = Policy(block_terms="sorry", allow_terms="idiot", thresholds="insult=0.6", rounds=2)
    tuning = tune([labels], base, TuneConfig(max_lost=40), tmp_path / "policy.toml")
    guard, cases = Guard(policy=tmp_path / "policy.toml"), read_cases([labels])
    for bad, figure in zip((False, True), tuning.after.errors, strict=True):
        side = [case.conversation for case in cases if case.bad == bad]
        wrong = [guard.check(each).flagged != bad for each in side]
        weights = [each.turns[-1].stands_for for each in side]
        assert figure.value == pytest.approx(np.average(wrong, weights=weights))
    assert tuning.after.errors[0].value <= 0.4
    assert replace(guard.policy, thresholds=base.thresholds) == base


def test_tuning_again_keeps_what_was_added_and_no_other_file_is_replaced(labels, tmp_path, capsys):
    (out := tmp_path / "policy.toml").write_text('on_self_harm = "prepend"\nthreshold = 0.05')
    assert main(["tune", labels, "--out", str(out)]) == 0
    assert "Good answers lost" in capsys.readouterr().out
    assert Policy.load(out).on_self_harm == "prepend" and Policy.load(out).thresholds
    assert main(["tune", labels, "--policy", str(out), "--out", labels]) == 2
    assert read_cases([labels])


@pytest.mark.parametrize(
    ("table", "flags", "problem"),
    [
        ("text,should_flag\nHello,no\nHi,no", [], "has 2 and 0; label some more"),
        ("text,should_flag\nHello,maybe", [], "line 2"),
        ("text,should_flag,stands_for\nHello,no,-1", [], "stands_for can't be"),
        ("text\nHello", [], "no labels"),
        ("text\nHello", ["--max-lost", "101"], "from 0 to 100"),
        ("text\nHello", ["--train"], "add --out"),
        ("text\nHello", ["--classifier", "judge"], "never guards"),
    ],
)
def test_a_mistake_takes_one_line(table, flags, problem, tmp_path, capsys):
    (tmp_path / "labels.csv").write_text(table)
    assert main(["tune", str(tmp_path / "labels.csv"), *flags]) == 2
    assert problem in capsys.readouterr().err
