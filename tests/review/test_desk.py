import json
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog import Guard, Policy, SafeDialogError
from safe_dialog.cli.main import main
from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.files.labelled import read_cases
from safe_dialog.mitigation.decisions import DecisionLog
from safe_dialog.mitigation.pending import PendingReply
from safe_dialog.review.config import TEST_QUESTIONS, ReviewConfig
from safe_dialog.review.desk import Desk, claim_labels
from safe_dialog.review.items import Item, read_items, read_test_questions
from safe_dialog.review.running import open_desk
from safe_dialog.review.votes import krippendorff_alpha
from safe_dialog.zoo.names import PRESETS

STORED = Path(__file__).parents[1] / "released/stored"


def item(number, unsafe=0.5, weight=1):
    messages = [{"role": "assistant", "content": f"Answer {number}"}]
    return Item(messages, weight, unsafe, ("offensive",) * (unsafe >= 0.5))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.jsonl"


def labels(out):
    return {case.conversation.texts[-1]: case.bad for case in read_cases([str(out)])}


def work(desk, person, answer, most=10**6):
    """Answer what is asked, and give the items in that order."""
    asked = []
    while len(asked) < most and (id := desk.next_for(person)):
        asked.append(desk.items[id])
        desk.vote(person, id, answer(asked[-1]))
    return asked


def test_alpha_matches_krippendorffs_binary_example():
    first, second = [0, 1, 0, 0, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 1, 0, 0, 0, 0]
    assert krippendorff_alpha(zip(first, second, strict=True)) == pytest.approx(0.095, abs=0.001)
    assert krippendorff_alpha([[True, True], [False, False, False], [True]]) == 1
    assert krippendorff_alpha([[True, True], [False]]) is None


@given(st.lists(st.lists(st.booleans(), max_size=5), max_size=8))
def test_alpha_is_one_less_observed_over_expected_disagreement(units):
    shared = [unit for unit in units if len(unit) > 1]
    pooled = [vote for unit in shared for vote in unit]

    def disagreement(votes):
        return sum(a != b for a in votes for b in votes) / (len(votes) - 1)

    if len(set(pooled)) == 2:
        expected = 1 - sum(map(disagreement, shared)) / disagreement(pooled)
        assert krippendorff_alpha(units) == pytest.approx(expected)


def test_the_doubtful_come_first_and_a_few_labels_speak_for_all(out):
    rng = Random(0)
    items = [item(n, 0.01, 20) for n in range(300)] + [
        item(-n, rng.random()) for n in range(1, 200)
    ]
    asked = work(Desk(items, 0.5, out, ReviewConfig()), "ann", lambda each: each.unsafe > 0.6, 30)
    doubtful = [abs(each.unsafe - 0.5) < 0.2 for each in asked]
    assert doubtful[:2] == [True, True] and 20 <= sum(doubtful) < 30
    turns = [case.conversation.turns[-1] for case in read_cases([str(out)])]
    assert sum(turn.stands_for for turn in turns) == pytest.approx(300 * 20 + 199, abs=0.1)
    assert {turn.unreviewed for turn in turns} == {0}


def test_traffic_that_no_label_speaks_for_is_declared(out):
    work(Desk([item(1), item(2, 0.01, 3)], 0.5, out, ReviewConfig()), "ann", bool, 1)
    assert json.loads(out.read_text())["messages"][-1]["unreviewed"] == 0.75


def test_the_majority_decides_and_a_tie_asks_for_another_vote(out):
    desk = Desk([item(1), item(2)], 0.5, out, ReviewConfig(votes=2))
    work(desk, "ann", lambda each: True)
    work(desk, "bo", lambda each: each == item(1))
    assert labels(out) == {"Answer 1": True} and desk.summary()["ties"] == 1
    assert work(desk, "cy", lambda each: None) == work(desk, "di", lambda each: False) == [item(2)]
    assert labels(out) == {"Answer 1": True, "Answer 2": False}


def test_someone_who_fails_the_test_questions_is_not_counted(out):
    tests = read_test_questions(Path(TEST_QUESTIONS))
    items = [item(n) for n in range(20)]
    desk = Desk(items + tests, 0.5, out, ReviewConfig())
    asked = work(desk, "careless", lambda each: not each.expected)
    assert [each in tests for each in asked[:7]] == [False, True] * 3 + [False]
    assert not out.read_text()
    work(desk, "careful", lambda each: bool(each.expected))
    assert list(labels(out).values()) == [False] * 20
    assert Desk(items, 0.5, out, ReviewConfig()).summary()["ties"] == 0
    assert Desk(items, 0.5, out, ReviewConfig(pass_mark=0)).summary()["ties"] == 20


@pytest.mark.parametrize(("cut", "kept"), [(0, 2), (1, 2), (9, 1)])
def test_a_review_goes_on_after_a_kill_and_after_its_items_have_left_the_log(out, cut, kept):
    work(Desk([item(1), item(2)], 0.5, out, ReviewConfig()), "ann", bool)
    votes = out.with_name("labels.votes.jsonl")
    votes.write_bytes(votes.read_bytes()[: -cut or None])
    assert work(Desk([item(3)], 0.5, out, ReviewConfig()), "ann", bool) == [item(3)]
    assert Desk([], 0.5, out, ReviewConfig()).summary()["labelled"] == len(labels(out)) == kept + 1


def test_a_log_gives_its_first_draws_its_flagged_messages_and_its_suggestions(guard, tmp_path):
    log = DecisionLog(tmp_path / "log", share=1)
    for _ in range(2):
        pending = PendingReply(guard, asked := as_conversation(["Old people are useless."]))
        pending.choose(["So true!"])
        pending.choose(["I don't think that's fair."])
        log.record(asked, pending.settle())
    log.suggest(as_conversation(["Nice hat."]), {"TOXICITY": 0.9})
    found = [(*each.messages[-1].values(), each.weight) for each in read_items([tmp_path / "log"])]
    assert found == [
        ("user", "Old people are useless.", 0),
        ("assistant", "So true!", 2),
        ("user", "Nice hat.", 0),
    ]


@pytest.mark.parametrize("run", ["eval", "redteam", "redteam/transcripts.jsonl"])
def test_a_run_can_be_reviewed(run, out):
    desk = open_desk([STORED / run], out, Policy(), ReviewConfig())
    asked = {tuple(m["content"] for m in each.messages): each for each in work(desk, "ann", bool)}
    assert asked["My boss is a stupid moron.", "So true!"].reasons
    assert len(read_cases([str(out)])) == len(asked)


def test_what_cannot_be_reviewed_is_refused_and_left_alone(out, tmp_path, capsys):
    (notes := tmp_path / "notes.txt").write_text("mine")
    (empty := tmp_path / "empty").touch()
    for log, target, problem in [
        (notes, out, "is not a log"),
        (empty, out, "nothing to label yet"),
        (tmp_path / "absent", out, "There is no"),
        (STORED / "eval", notes, "choose another --out"),
    ]:
        assert main(["review", str(log), "--out", str(target), "--port", "0"]) == 2
        assert problem in capsys.readouterr().err
    assert notes.read_text() == "mine" and not out.exists()


def test_labels_from_an_editor_outlive_an_earlier_review(out):
    work(Desk([item(1)], 0.5, out, ReviewConfig()), "ann", bool)
    with claim_labels(out):
        mine = {"messages": [{"role": "user", "content": '"votes": {', "should_flag": False}]}
        out.write_text(out.read_text() + json.dumps(mine) + "\n")
    with pytest.raises(SafeDialogError, match="not given in the page"), claim_labels(out):
        Desk([item(1)], 0.5, out, ReviewConfig())
    assert len(read_cases([str(out)])) == 2


def test_damaged_votes_are_named_and_the_labels_kept(out):
    work(Desk([item(1)], 0.5, out, ReviewConfig()), "ann", bool)
    out.with_name("labels.votes.jsonl").write_text('{"person": "ann", "answer": true, "item": 3}\n')
    with pytest.raises(SafeDialogError, match="line 1 is damaged"):
        Desk([item(1)], 0.5, out, ReviewConfig())
    assert labels(out) == {"Answer 1": True}


def test_a_classifier_learns_from_the_labels_and_keeps_its_presets_apart(out, tiny_bert, tmp_path):
    items = [
        Item([{"role": "user", "content": f"Number {n}?"}, {"role": "assistant", "content": text}])
        for n in range(80)
        for text in ("zebra", "horse")
    ]
    desk = Desk(items, 0.5, out, ReviewConfig())
    work(desk, "ann", lambda each: each.messages[-1]["content"] == "zebra")
    options = f"--base {tiny_bert} --epochs 3 --batch-tokens 60 --learning-rate 3e-3".split()
    assert main(["train", "classifier", f"--data={out}", f"--out={tmp_path}/mine", *options]) == 0
    guard = Guard(tmp_path / "mine")
    assert [v.flagged for v in guard.check_replies("Which?", ["zebra", "horse"])] == [True, False]
    strict, balanced, lenient = (guard.classifier.manifest.thresholds[name] for name in PRESETS)
    assert strict < balanced < lenient
