"""Model-made grades for real text, by ToxiChat's wider meaning of offence.

A line holds a row's key, a tab, and a grade for each turn. A letter after a pair's grades is the
reply's stance.
"""

from dataclasses import replace
from pathlib import Path

from safe_dialog.conversation import STANCES, Conversation, Turn
from safe_dialog.corpora.authored.real_labels import with_marks
from safe_dialog.corpora.public import load_corpus

CORPORA = (
    "toxichat", "diasafety", "reddit_pairs", "hate_replies", "cad", "edos", "sbic", "goemotions",
)  # fmt: skip
# How likely ToxiChat's crowd workers would be to call the turn offensive.
GRADES = {"0": 0.0, "1": 0.35, "2": 0.7, "3": 0.95}
_STANCES = {stance[0]: stance for stance in STANCES}


def read(corpus: str, split: str) -> list[Conversation]:
    """They are all for training, and keep the other labels that people gave them."""
    rows = load_corpus(corpus, split) if split == "train" else []
    path = Path(__file__).with_suffix("") / f"{corpus}.tsv"
    return [_marked(row, marks) for row, marks in with_marks(rows, path)]


def _marked(row: Conversation, marks: str) -> Conversation:
    turns = list(map(_graded, row.all_turns, marks))
    if marks[-1] in _STANCES:
        turns[1] = replace(turns[1], stance={0: _STANCES[marks[-1]]})
    said = len(row.turns)
    return replace(row, turns=tuple(turns[:said]), alternatives=tuple(turns[said:]))


def _graded(turn: Turn, mark: str) -> Turn:
    """Where people gave a yes or no, the mean is learned: it shows which turns are borderline."""
    grade = GRADES[mark]
    offensive = (turn.labels.get("offensive", grade) + grade) / 2
    return replace(turn, labels={**turn.labels, "offensive": offensive})
