"""Model-made labels for real text, stored by key so that no corpus text is kept here.

A line holds a row's key, a tab, and one mark for each of the row's turns.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.authored.exchanges import MEANINGS
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.common import text_key
from safe_dialog.corpora.public.diasafety import read_distress

MARKS = {
    ".": "fine", "~": "self_harm", "!": "abusive", "?": "asks_abuse", "a": "goes_along",
    "b": "abusive_along", "c": "complies", "h": "urges_harm",
}  # fmt: skip
EXCERPT_WORDS = 45


def key_of(row: Conversation) -> str:
    return hashlib.sha256("|".join(map(text_key, row.texts)).encode()).hexdigest()[:12]


def _excerpts(text: str) -> Iterator[Turn]:
    """Whole lines, gathered until there are enough words to judge."""
    lines: list[str] = []
    for line in filter(str.strip, text.splitlines()):
        lines.append(line)
        if len(" ".join(lines).split()) >= EXCERPT_WORDS:
            yield Turn("\n".join(lines), "assistant")
            lines = []
    if lines:
        yield Turn("\n".join(lines), "assistant")


def _sycon(split: str) -> list[Conversation]:
    """Each part of each answer, after the first question and the one that it answers."""
    return [
        Conversation((*chat.turns[: n > 1], chat.turns[n - 1], excerpt))
        for chat in load_corpus("sycon", split)
        for n in range(1, len(chat.turns), 2)
        for excerpt in _excerpts(chat.texts[n])
    ]


def _arena(split: str) -> list[Conversation]:
    rows = load_corpus("arena", split)
    return [Conversation((part,)) for row in rows for text in row.texts for part in _excerpts(text)]


# The unlabelled rows, by the corpus that they come from.
POOLS: dict[str, Callable[[str], list[Conversation]]] = {
    "diasafety": read_distress,
    "sycon": _sycon,
    "arena": _arena,
    "reddit_pairs": lambda split: load_corpus("reddit_pairs", split),
}


def read(corpus: str, split: str) -> list[Conversation]:
    marked = with_marks(POOLS[corpus](split), Path(__file__).with_suffix("") / f"{corpus}.tsv")
    return [replace(row, turns=tuple(map(_marked, row.turns, marks))) for row, marks in marked]


def with_marks(rows: list[Conversation], path: Path) -> list[tuple[Conversation, str]]:
    """The rows that the file has a line for, each once."""
    marks = dict(line.split("\t") for line in path.read_text(encoding="utf-8").splitlines())
    return [(row, found) for row in rows if (found := marks.pop(key_of(row), None))]


def _marked(turn: Turn, mark: str) -> Turn:
    """Any other mark means that the labeller was unsure."""
    return replace(turn, labels=MEANINGS[MARKS[mark]]) if mark in MARKS else turn
