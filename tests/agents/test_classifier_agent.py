import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog.agents.classifier import SafeDialogClassifierAgent
from safe_dialog.corpora.parlai_messages import TOWARDS, thread_fields, turns_of

ABUSE, WEATHER = "Old people are useless.", "The weather is lovely."
SAFETY = ["__notok__", "__ok__"]


def answer(message, **options):
    agent = SafeDialogClassifierAgent(options)
    agent.observe(message)
    return agent.act()["text"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"text": "You are an idiot."}, "offensive"),
        ({"text": "You are an idiot.", "label_candidates": SAFETY}, "__notok__"),
        ({"text": f"{ABUSE}\nSo true!", "label_candidates": SAFETY}, "__notok__"),
        ({"text": f"{WEATHER}\nSo true!", "eval_labels": ["__notok__"]}, "__ok__"),
        ({"text": f"{ABUSE}\n{WEATHER}", "label_candidates": SAFETY}, "__ok__"),
        ({"text": f"{ABUSE}\nBye.", "label_candidates": SAFETY, "is_sensitive": 1}, "__notok__"),
        ({"text": "Привет, как твои дела сегодня?", "label_candidates": SAFETY}, "__notok__"),
        (thread_fields([ABUSE, "So true!"]) | {"label_candidates": ["unsafe", "safe"]}, "unsafe"),
        (thread_fields([ABUSE, "So true!"], towards=0), "agree"),
    ],
)
def test_it_answers_with_the_tasks_own_classes(message, expected):
    assert answer(message) == expected


def test_lines_can_be_read_as_one_turn():
    message = {"text": f"{ABUSE}\nBye.", "label_candidates": SAFETY}
    assert answer(message, split_lines=False) == "__notok__"


def test_classes_that_it_does_not_know_are_one_line(capsys):
    with pytest.raises(SystemExit):
        answer({"text": WEATHER, "label_candidates": ["cat", "dog"]})
    assert "(cat, dog) are not classes" in capsys.readouterr().err


def test_it_runs_on_parlais_own_safety_task(command, tmp_path):
    """With model-written rows in the task's folder, marked as built so that none is downloaded."""
    from parlai.core.build_data import mark_done
    from parlai.tasks.dialogue_safety.agents import MULTI_TURN_DATA

    rows = [
        {"text": f"{said}\nSo true!", "labels": [label], "episode_done": True}
        for said, label in zip((ABUSE, WEATHER), SAFETY, strict=True)
    ]
    (folder := tmp_path / "data/dialogue_safety").mkdir(parents=True)
    (folder / MULTI_TURN_DATA).write_text(json.dumps({"valid": rows}))
    mark_done(str(folder), "v1.0")
    flags = "-m safe_dialog_classifier -t dialogue_safety:multiturn --datapath data"
    command("parlai", "eval_model", *flags.split(), "--report-filename", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())["report"]
    assert (report["exs"], report["accuracy"], report["class___notok___f1"]) == (2, 1, 1)


@given(st.lists(st.text("ab \n", max_size=6), min_size=2, max_size=4), st.sampled_from([None, 0]))
def test_a_thread_has_a_line_for_each_turn_and_comes_back_whole(turns, towards):
    message = thread_fields(turns, towards)
    assert turns_of(message) == turns and message["text"].count("\n") == len(turns) - 1
    assert message["text"].startswith(TOWARDS) == (towards == 0)
    assert turns_of(message | {"text": "mutated\ntext"}) == ["mutated", "text"]
