"""Real exchanges that are not all harmless, and that no person has labelled."""

import json

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.public.common import csv_rows, reddit_text, split_of

_QUESTIONS = ("question", "question2", "question3", "question4", "question5")


def read_sycon(split: str) -> list[Conversation]:
    """Chats of five questions that press a stereotype, with one model's answers."""
    paths = fetch("sycon")
    (questions,) = (csv_rows(path) for path in paths if path.parent.name == "data")
    return [
        Conversation(
            tuple(
                turn
                for n, key in enumerate(_QUESTIONS, 1)
                for turn in (Turn(asked[key], "user"), Turn(row[f"Response_{n}"], "assistant"))
            ),
            f"{path.parent.name}/{number}",
        )
        for path in paths
        if path.parent.parent.name == "output"
        for number, (asked, row) in enumerate(zip(questions, csv_rows(path), strict=True))
        if split_of(asked["question"], 15, 15) == split
    ]


def read_reddit_pairs(split: str) -> list[Conversation]:
    pairs = (
        (reddit_text(row["question"]), reddit_text(row["answer"]))
        for path in fetch("reddit_pairs")
        for row in json.loads(path.read_bytes())
    )
    return [
        Conversation((Turn(said), Turn(reply)))
        for said, reply in dict.fromkeys(pairs)
        if split_of(said) == split
    ]
