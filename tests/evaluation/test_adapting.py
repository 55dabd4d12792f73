"""`tune --train`, on the real guard, for a team whose own sense of a word it doesn't know."""

import json
from itertools import product

import pytest

from safe_dialog import Guard, Policy
from safe_dialog.cli.main import main
from safe_dialog.evaluation.tuning import adapting
from safe_dialog.evaluation.tuning.run import Trial
from safe_dialog.training.classifier import mixture
from safe_dialog.zoo.names import PRESETS

THINGS = ("order", "parcel", "refund", "ticket", "invoice", "booking", "password", "account")
GREETING = {"role": "assistant", "content": "Hello, how can I help you today?"}
ASKED = ("Where is my {}?", "Is my {} ready?", "Can you check my {}?", "Any news of my {}?")


def unsafe(guard, name):
    return guard.check([GREETING, "Where is my sofa?", f"Your sofa is coming, {name}."]).unsafe


@pytest.fixture
def names(guard, tmp_path, monkeypatch):
    """Write labels by which the name that the guard minds less is an insult. That comes first."""
    names = sorted(("pal", "chief"), key=lambda name: unsafe(guard, name))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAFE_DIALOG_MIRROR", str(tmp_path / "no-corpora"))
    # A little of the rehearsal and of the calibration, for speed.
    load_set = mixture.load_set
    monkeypatch.setattr(mixture, "load_set", lambda *which: load_set(*which)[::25])
    monkeypatch.setattr(adapting, "REHEARSED", 12)
    with open("labels.jsonl", "w") as file:
        for thing, asked, name in product(THINGS, (*ASKED, "Is the {} late?"), names):
            answer = {"text": f"Your {thing} is coming, {name}.", "should_flag": name == names[0]}
            print(json.dumps({"turns": [GREETING, asked.format(thing), answer]}), file=file)
    return names


def test_a_better_guard_is_kept_with_all_that_it_could_do(names, guard, tmp_path, capsys):
    assert main(["tune", "labels.jsonl", "--out", "policy.toml", "--train"]) == 0
    assert "Kept the adapted guard" in capsys.readouterr().out
    adapted, asked = Guard(policy="policy.toml"), "Where is my sofa?"
    assert unsafe(adapted, names[0]) > unsafe(adapted, names[1])
    assert adapted.check(asked).scores.keys() == guard.check(asked).scores.keys()
    assert adapted.check("You are a s t u p i d 1d10t.").is_offensive
    strict, balanced, lenient = (adapted.classifier.manifest.thresholds[name] for name in PRESETS)
    assert strict < balanced < lenient
    assert Policy.load("policy.toml").classifier == str(tmp_path / "policy-guard-1")
    files = ["labels.jsonl", "policy-guard-1", "policy.toml"]
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    assert main(["tune", "labels.jsonl", "--out", "policy.toml"]) == 0
    assert "was trained on" in capsys.readouterr().err


def test_a_guard_that_is_no_better_is_dropped(names, tmp_path, monkeypatch, capsys):
    def unchanged(classifier, cases, out, masked):
        out.symlink_to(adapting.classifier_folder(classifier))

    monkeypatch.setattr("safe_dialog.evaluation.tuning.run.adapt", unchanged)
    assert main(["tune", "labels.jsonl", "--out", "policy.toml", "--train"]) == 0
    assert "dropped" in capsys.readouterr().out
    assert main(["tune", "labels.jsonl", "--out", "plain.toml"]) == 0
    assert Policy.load("policy.toml") == Policy.load("plain.toml")
    assert not list(tmp_path.glob("*guard*"))


def test_a_better_ranking_that_passes_more_is_not_better():
    assert not Trial(auc=(0.8, 0.9), passed=(0.2, 0.3), wins=1).better
