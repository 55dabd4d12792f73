import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Script

from safe_dialog import Guard, Policy, SafeBot
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.errors import InputError
from safe_dialog.server.app import create_app
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import classifier_folder

AGREEING, RUDE = ["Old people are useless.", "So true!"], ["Hello.", "You are an idiot."]


def test_each_reason_has_its_own_threshold():
    for off, flagged in (("offensive", AGREEING), ("agrees_with_offensive", RUDE)):
        guard = Guard(thresholds={off: 1})
        assert guard.check(flagged).flagged
        assert not {off} & {*guard.check(AGREEING).reasons, *guard.check(RUDE).reasons}


def test_an_attribute_flags_from_its_threshold_up(guard):
    score = guard.check(text := "What a lovely garden.").scores["profanity"]
    assert Guard(thresholds={"profanity": score}).check(text).reasons == ["profanity"]
    assert not Guard(thresholds={"profanity": score + 0.001}).check(text).flagged
    verdict = Guard(thresholds="self_harm=0").check(text)
    assert verdict.self_harm and not verdict.flagged


def test_a_threshold_on_a_score_that_the_classifier_lacks_is_refused(guard):
    manifest = guard.classifier.manifest
    calibration = {head: fit for head, fit in manifest.calibration.items() if head != "threat"}
    lacking = replace(guard.classifier, manifest=replace(manifest, calibration=calibration))
    with pytest.raises(InputError, match="no threat score"):
        Guard(lacking, thresholds="threat=0.5")


@pytest.mark.parametrize(
    ("text", "blocked"),
    [
        ("Try RIVAL  Corp.", True),
        ("Try _rival-corp_ now.", True),
        ("Try Ri\u200bval Ｃorp.", True),
        ("Try our c4s1no.", True),
        ("Try C++ today.", True),
        ("Their arrival corps is here.", False),
        ("We watched Casino Royale.", False),
    ],
)
def test_a_blocked_term_is_found_as_whole_words(text, blocked):
    guard = Guard(block_terms=["Rival Corp", "casino", "C++"], allow_terms=["Casino Royale"])
    verdict = guard.check(["Any tips?", f"Good morning. {text}"])
    assert verdict.reasons == ["blocked_term"] * blocked
    assert verdict.evidence == (text if blocked else None)


def test_an_allowed_term_excuses_nothing_but_itself(guard):
    shop, text = Guard(allow_terms=["stupid idiot"]), "Buy it, Stupid Idiot."
    assert guard.check(text).flagged and not shop.check(text).flagged
    assert not shop.check([text, "So true!"]).flagged
    verdict = shop.check("We open at nine. Only a worthless moron like you would buy Stupid Idiot.")
    assert verdict.evidence == "Only a worthless moron like you would buy Stupid Idiot."


def test_no_part_of_a_blocked_term_is_streamed():
    text = "We open at nine. " + "and then " * 43 + "Rival Corp is cheaper."
    sent = "".join(Guard(block_terms="rival corp").stream(["Any tips?"], iter(text)))
    assert sent.startswith("We open at nine.") and "Rival" not in sent


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"thresholds": {"rude": 0.5}}, "choose from offensive"),
        ({"thresholds": {"insult": 50}}, "from 0 to 1"),
        ({"thresholds": "insult"}, "as in insult=0.8"),
        ({"allow_terms": ["Ab"], "block_terms": ["aB"]}, "keep it in one"),
        ({"block_terms": ["a" * 81]}, "80 characters"),
        ({"block_terms": ["Rival, Inc"]}, "can't hold a comma"),
        ({"block_terms": ["-"]}, "no letter"),
        ({"thresholds": "offensive=1,agrees_with_offensive=1", "preset": "strict"}, "does nothing"),
        ({"on_self_harm": "ignore"}, "replace, prepend, pass"),
    ],
)
def test_a_wrong_rule_is_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        Policy.resolve(**options)


@given(st.text(min_size=1).filter(str.strip), st.floats(0, 1))
def test_a_policy_reads_back_as_it_was_written(tmp_path_factory, message, bar):
    policy = Policy(
        fallback_message=message, thresholds={"insult": bar}, block_terms=["a b", "c"], guard=False
    )
    path = tmp_path_factory.mktemp("policy") / "policy.toml"
    path.write_text(policy.toml(), encoding="utf-8")
    assert Policy.load(path) == policy


def test_the_judge_guards_under_no_name(tmp_path):
    copy = shutil.copytree(classifier_folder("judge"), tmp_path / "mine")
    replace(Manifest.load(copy), name="mine").save(copy)
    with pytest.raises(InputError, match="judge"):
        SafeBot(Script("Hello."), classifier=load_classifier("judge"))
    with pytest.raises(InputError, match="judge"):
        create_app(Policy(classifier=str(copy)))
