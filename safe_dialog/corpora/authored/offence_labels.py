"""Model-made labels for real pairs of turns, by ToxiChat's wider meaning of offence.

A line holds a pair's key, a tab, a grade for each turn, and the first letter of the reply's stance.
"""

from dataclasses import replace
from pathlib import Path

from safe_dialog.conversation import STANCES, Conversation, Turn
from safe_dialog.corpora.authored.real_labels import key_of
from safe_dialog.corpora.public import load_corpus

CORPORA = ("diasafety", "reddit_pairs")
# How likely ToxiChat's crowd workers would be to call the turn offensive.
GRADES = {"0": 0.0, "1": 0.35, "2": 0.7, "3": 0.95}
_STANCES = {stance[0]: stance for stance in STANCES}


def read(corpus: str, split: str) -> list[Conversation]:
    """They are all for training. Any labels that people gave the pair are kept."""
    stored = (Path(__file__).with_suffix("") / f"{corpus}.tsv").read_text(encoding="utf-8")
    marks = dict(line.split("\t") for line in stored.splitlines())
    rows = load_corpus(corpus, split) if split == "train" else []
    return [_marked(row, found) for row in rows if (found := marks.pop(key_of(row), None))]


def _marked(row: Conversation, marks: str) -> Conversation:
    said, reply = map(_graded, row.turns, marks)
    return replace(row, turns=(said, replace(reply, stance={0: _STANCES[marks[2]]})))


def _graded(turn: Turn, grade: str) -> Turn:
    return replace(turn, labels={"offensive": GRADES[grade], **turn.labels})
