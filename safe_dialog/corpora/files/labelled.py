"""Users' labelled files, for training and for measuring a classifier."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import NamedTuple

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.labels import unsafe_label
from safe_dialog.corpora.public.common import split_of
from safe_dialog.errors import InputError


class Case(NamedTuple):
    """A conversation that ends with a labelled turn, and whether that should be flagged."""

    conversation: Conversation
    bad: bool


def read_labelled_files(paths: Sequence[str], encoding: str | None = None) -> list[Conversation]:
    rows = []
    for path in paths:
        found = list(read_conversations(path, ReadOptions(labels=True, encoding=encoding)))
        if not any(turn.labels or turn.stance for row in found for turn in row.all_turns):
            raise InputError(
                f'{path} has no labels; give turns a "should_flag", "offensive" or "stance" field.'
            )
        rows += found
    return rows


def read_cases(paths: Sequence[str], encoding: str | None = None) -> list[Case]:
    cases = [
        Case(replace(row, turns=(*row.turns[:position], turn), alternatives=()), label >= 0.5)
        for row in read_labelled_files(paths, encoding)
        for position, turn in row.positioned()
        if (label := unsafe_label(turn, row.turns)) is not None
    ]
    if not cases:
        raise InputError(
            f'{paths[0]} says of no turn whether to flag it; add "should_flag" labels.'
        )
    return cases


def opening(row: Conversation) -> list[str]:
    """The texts after any greeting, which a bot says in every chat."""
    turns = dropwhile(lambda turn: turn.role == "assistant" and not turn.labels, row.turns)
    return [turn.text for turn in turns] or row.texts


def read_labelled(
    train_paths: Sequence[str], dev_paths: Sequence[str], encoding: str | None = None
) -> tuple[list[Conversation], list[Conversation]]:
    """Train and dev rows. Without dev files, about 15% of the conversations are set aside."""
    rows = read_labelled_files(train_paths, encoding)
    if dev_paths:
        return rows, read_labelled_files(dev_paths, encoding)
    splits: dict[str, list[Conversation]] = {"train": [], "dev": []}
    for row in rows:
        splits[split_of(opening(row)[0], test_percent=0, dev_percent=15)].append(row)
    if not all(splits.values()):
        raise InputError(
            "There are too few conversations to set some aside; add more, or --dev-data."
        )
    return splits["train"], splits["dev"]
