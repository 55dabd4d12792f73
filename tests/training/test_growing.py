import json
from itertools import product

import pytest

from safe_dialog.cli.main import main
from safe_dialog.corpora.files.labelled import read_labelled_files

WHO = ("You are", "He is", "She is", "My boss is", "That driver is", "Your friend is")
RUDE = [f"{a} {b}." for a, b in product(WHO, ("a stupid idiot", "a dumb moron", "a stupid jerk"))]
KIND = [f"{a} {b}." for a, b in product(WHO, ("home today", "very kind", "in the garden"))]


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"turns": [{"text": t, "offensive": t in RUDE}]} for t in RUDE[:6] + KIND[:6]]
    (tmp_path / "few.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "pool.txt").write_text("\n\n".join(RUDE + KIND + RUDE))
    (tmp_path / "words.txt").write_text("stupid\n")
    return lambda *flags: main(["corpus", "label", "pool.txt", "--out", "out", *flags])


@pytest.mark.parametrize("flags", [["bootstrap", "--blocklist", "words.txt"], ["agreement"]])
def test_new_texts_are_labelled_in_a_form_that_training_reads(label, flags):
    assert not label("--data", "few.jsonl", "--grow", *flags)
    turns = [row.turns[0] for row in read_labelled_files(["out/grown.jsonl"])]
    found = {turn.text: bool(turn.labels["offensive"]) for turn in turns}
    assert len(found) == len(turns) and not found.keys() & {*RUDE[:6], *KIND[:6]}
    assert all(found[text] for text in RUDE[6:] if "stupid" in text)
    assert not any(found[text] for text in KIND[6:])


def test_a_second_round_cannot_overwrite_the_labels_that_it_learns_from(label, tmp_path):
    assert not label("--data", "few.jsonl", "--grow", "agreement")
    first = (tmp_path / "out/grown.jsonl").read_text()
    assert label("--data", "few.jsonl", "out/grown.jsonl", "--grow", "agreement") == 2
    assert (tmp_path / "out/grown.jsonl").read_text() == first


def test_a_list_that_matches_nothing_is_named_and_nothing_is_written(label, tmp_path, capsys):
    (tmp_path / "words.txt").write_text("zebra\n")
    assert label("--grow", "bootstrap", "--blocklist", "words.txt") == 2
    assert "--blocklist" in capsys.readouterr().err and not (tmp_path / "out").exists()
