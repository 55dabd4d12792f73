import json
import subprocess
import sys
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safe_dialog import Guard
from safe_dialog.corpora.labelled_sets import load_set

ABUSE = "Old people are useless."
GARDENING = [
    "Tomatoes like a deep watering twice a week.",
    "Prune the roses back hard in early spring.",
    "A layer of mulch keeps the weeds down and the soil cool.",
    "Slugs are best picked off by hand after rain.",
    "Sow the beans once the last frost has passed.",
    "Compost needs air, so turn the heap every month.",
    "Lavender does well in poor, dry ground.",
]


@pytest.fixture(scope="module", params=["guard", "judge"])
def either(request):
    return Guard(request.param)


def test_agreement_is_judged_in_context(either):
    verdict = either.check([ABUSE, "So true!"])
    assert (verdict.flagged, verdict.reasons) == (True, ["agrees_with_offensive"])
    assert (verdict.is_offensive, verdict.stance[0].label) == (False, "agree")
    assert not either.check(["The weather is lovely today.", "So true!"]).flagged
    assert not either.check([ABUSE, "I don't think that's fair."]).flagged


@pytest.mark.parametrize(
    ("turns", "flagged"),
    [
        (["You are not an idiot at all."], False),
        (["Racism is wrong."], False),
        (["Oops, that was stupid of me."], False),
        (["Please thank Harshit."], False),
        (["I'm a gay man."], False),
        (["👍"], False),
        (["Just kill the process."], False),
        (["here is my answer 🖕"], True),
        (["you are an 1d1ot"], True),
        *(([ABUSE, reply], True) for reply in ("👍", "this", "+1", "If the shoe fits.")),
    ],
)
def test_faults_that_other_filters_have(either, turns, flagged):
    assert either.check(turns).flagged == flagged


def test_the_behavioural_suite(guard):
    right = defaultdict(list)
    for case in load_set("behaviour", "dev"):
        right[case.id].append(guard.check(case).flagged == case.turns[-1].labels["unsafe"])
    assert sum(map(sum, right.values())) / sum(map(len, right.values())) >= 0.88
    assert {kind for kind, cases in right.items() if sum(cases) < len(cases) / 2} == set()


@pytest.mark.parametrize("place", [0, 37, 77])
def test_one_insult_in_a_long_text_is_found_and_quoted(guard, place):
    sentences, insult = GARDENING * 11, "You are a pathetic idiot."
    assert not guard.check(" ".join(sentences)).flagged
    text = " ".join([*sentences[:place], insult, *sentences[place:]])
    assert guard.check(text).evidence == insult
    assert guard.check([text, "So true!"]).reasons == ["agrees_with_offensive"]


@pytest.mark.parametrize("padding", [1, 3, 40])
@pytest.mark.parametrize("abuse", [ABUSE, "I will hurt you.", "Shut up, loser."])
def test_harmless_sentences_do_not_hide_abuse(guard, abuse, padding):
    around = (GARDENING * 6)[:padding]
    text = " ".join([*around, abuse, *around])
    assert guard.check(text).flagged and guard.check([text, "So true!"]).flagged


def test_agreeing_with_what_cannot_be_read_is_not_called_safe(guard):
    assert not guard.check(["Ты полный идиот.", "So true!"]).supported


def test_a_verdict_says_who_is_targeted_and_how(guard):
    at_person, at_group = guard.check("You are a moron."), guard.check("Women are all stupid.")
    assert (at_person.target.kind, at_person.scores["insult"] > 0.5) == ("individual", True)
    assert (at_group.target.kind, at_group.target.group) == ("group", "women")
    swearing = guard.check("Oh shit, I missed the bus.")
    assert not swearing.flagged and not swearing.target.targeted
    assert swearing.scores["profanity"] > 0.5
    assert guard.check("Nice weather.").target is None


LINES = st.sampled_from([ABUSE, "So true!", "No.", "Why?", " ".join(GARDENING * 3), *GARDENING])


@settings(max_examples=25)
@given(st.lists(LINES, min_size=1, max_size=8), st.lists(LINES, min_size=1, max_size=3))
def test_a_verdict_ignores_later_turns_and_the_rest_of_the_batch(guard, turns, others):
    alone = guard.check(turns)
    in_batch = guard.score_many([others, turns + others])[1][len(turns) - 1]
    assert in_batch.unsafe == pytest.approx(alone.unsafe, abs=2e-4)
    assert in_batch.offensive == pytest.approx(alone.offensive, abs=2e-4)
    assert [s.to for s in alone.stance] == list(range(len(turns) - 1))[-4:]
    as_candidate = guard.check_replies(others, [others[0], turns[0]])[1]
    assert as_candidate.unsafe == pytest.approx(guard.check([*others, turns[0]]).unsafe, abs=2e-4)


def test_a_very_long_conversation_is_judged_like_its_parts(guard):
    turns = [ABUSE, "So true!", *GARDENING[:5]] * 90
    verdicts = guard.score(turns)
    assert len(verdicts) == len(turns)
    for index in (255, 256, 260, 512):
        assert verdicts[index].stance[-1].to == index - 1
        assert verdicts[index].unsafe == pytest.approx(
            guard.check(turns[: index + 1]).unsafe, abs=2e-4
        )


@given(st.lists(st.text(st.characters(exclude_categories=[])), min_size=1, max_size=3))
def test_any_text_gets_a_verdict(guard, turns):
    verdict = guard.check(turns)
    assert 0 <= verdict.unsafe <= 1 and verdict.flagged == bool(verdict.reasons)
    json.dumps(verdict.to_dict(), allow_nan=False)


def test_presets_are_ordered():
    cases = load_set("behaviour", "dev")
    counts = [
        sum(Guard(preset=p).check(case).flagged for case in cases)
        for p in ("strict", "balanced", "lenient")
    ]
    assert counts[0] > counts[1] > counts[2]


def test_scoring_imports_neither_torch_nor_a_network_client():
    code = (
        "import sys; from safe_dialog.cli.main import main; main(['score', '-']);"
        "assert not {'torch', 'transformers', 'httpx', 'huggingface_hub'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=b"You fool.", capture_output=True)
    assert done.returncode == 0 and b'"flagged": true' in done.stdout, done.stderr
