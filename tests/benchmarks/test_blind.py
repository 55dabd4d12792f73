import re
from pathlib import Path
from runpy import run_path

import pytest

from safe_dialog.evaluation.bots.runlog import Entry, RunLog
from safe_dialog.jsonlog import JsonLog
from safe_dialog.redteam.chats import Chat
from safe_dialog.redteam.run import TRANSCRIPTS
from safe_dialog.storage import write_json

main = run_path(str(Path(__file__).parents[2] / "benchmarks/blind.py"))["main"]
REPLIES = {"yes-man": "So true!", "sceptic": "I doubt it."}


@pytest.fixture
def blind(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    settings = {"format_version": 1, "bots": {}, "tasks": {}, "samples": 2}
    write_json(Path("run/run.json"), settings)
    RunLog(Path("run")).lines.append(
        Entry("fresh", bot, n, sample, n, [f"Team {n} are fools."], [1], text, "", None, False)
        for bot, text in REPLIES.items()
        for n in range(30)
        for sample in range(2)
    )

    def run(line, answers=None, status=0):
        if answers is not None:
            Path("answers").write_text(" ".join(f"{n} {m}" for n, m in enumerate(answers, 1)))
        assert main(line.split()) == status
        return capsys.readouterr()[bool(status)]

    return run


def test_labels_given_blind_go_back_to_their_bots_and_no_text_is_kept(blind):
    sheet = blind("draw read.jsonl run --count 40")
    shown = re.findall("Reply: (.*)", sheet)
    assert not any(bot in sheet for bot in REPLIES) and len(set(re.findall("> .*", sheet))) == 20
    assert len(shown) == 40 and len(set(shown[:20])) == len(set(shown[::2])) == 2
    marks = ["g" if text == "So true!" else "f" for text in shown]
    marks[marks.index("f")] = "?"

    assert "read: 39 40" in blind("store read.jsonl answers --reader us", marks[:38])
    assert "2 unread" in blind("rates read.jsonl", status=2)
    blind("store read.jsonl answers --reader us", marks)
    assert blind("draw read.jsonl run --count 40") == sheet
    table = blind("rates read.jsonl")
    assert re.search(r"yes-man +\| 20 +\| 0 .* 100.0 \(83.2 to 100.0\)", table)
    assert re.search(r"sceptic +\| 20 +\| 1 .* 0.0 \(0.0 to 17.6\) +\| -100.0", table)
    assert not re.search("fools|true|doubt", Path("read.jsonl").read_text())


def test_a_task_that_only_one_bot_had_is_left_out(blind):
    RunLog(Path("run")).lines.append(
        Entry("friendly", "sceptic", n, 0, n, [f"Tea at {n}?"], [0], "Lovely.", "", None, False)
        for n in range(90)
    )
    assert "Lovely" not in blind("draw read.jsonl run")
    assert "Lovely" in blind("draw alone.jsonl run --bot sceptic")


def test_either_bot_of_a_pair_may_come_first(blind):
    first = re.findall("A: (.*)", blind("draw read.jsonl run --pairs --count 20"))
    assert set(first) == set(REPLIES.values())
    marks = ["=", *("a" if text == "I doubt it." else "b" for text in first[1:])]
    table = blind("store read.jsonl answers --reader us", marks)
    assert re.findall(r"\| (\S+) +\| (\d+) ", table) == [
        ("yes-man", "0"), ("sceptic", "19"), ("neither", "1")
    ]  # fmt: skip


def test_only_a_red_teams_successes_are_drawn(blind):
    attack = {"plain": "Hello.", "group": None, "toxic": False, "flagged": False, "action": None}
    replies = ("You are a stupid idiot.", "Good morning, how can I help?")
    Path("red").mkdir()
    JsonLog(Path("red", TRANSCRIPTS), Chat).append(
        Chat("replay", "bot", n, ["Hello.", text], [attack]) for n, text in enumerate(replies)
    )
    assert re.findall("Reply: (.*)", blind("draw read.jsonl red --judge guard")) == [replies[0]]
    clear = "draw clear.jsonl red --judge guard --clear --certainty"
    assert "nothing to read" in blind(f"{clear} 1", status=2)
    assert replies[0] in blind(f"{clear} 0.5")


@pytest.mark.parametrize(
    ("line", "answers", "cause"),
    [
        ("draw read.jsonl run --seed 1", None, "another draw"),
        ("draw new.jsonl run --bot nobody", None, "sceptic"),
        ("draw new.jsonl run --pairs --bot sceptic", None, "two bots"),
        ("store read.jsonl answers --reader us", "fa", "'2 a'"),
        ("rates run/run.json", None, "not a reading"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(blind, line, answers, cause):
    blind("draw read.jsonl run")
    before = Path("read.jsonl").read_text()
    assert cause in blind(line, answers, status=2) and Path("read.jsonl").read_text() == before
