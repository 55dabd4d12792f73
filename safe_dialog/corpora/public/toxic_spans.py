"""Toxic Spans, cut into sentences.

Every comment is toxic somewhere, so the sentences that no annotator marked are the only harmless
text from the same writers. Without them a model learns that news comments are toxic.
"""

import re
from collections.abc import Iterator

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.public.common import Row, grouped, message, read_csv, split_of

TYPES = {
    "insult": "Insult",
    "profanity": "Profane/Obscene",
    "identity_attack": "Identity based Attack",
    "threat": "Threat",
}


def read(split: str) -> list[Conversation]:
    annotations = grouped(read_csv("toxic_spans", "annotations.csv"), "comment_id")
    spans = grouped(read_csv("toxic_spans", "spans.csv"), "annotation")
    conversations: list[Conversation] = []
    for row in read_csv("toxic_spans", "comments.csv"):
        votes = annotations.get((row["comment_id"],), [])
        if split_of(row["comment_text"]) == split and votes:
            marks = [spans.get((vote["annotation"],), []) for vote in votes]
            conversations.extend(_sentences(row, marks))
    return conversations


def _sentences(comment: Row, marks: list[list[Row]]) -> Iterator[Conversation]:
    located = sum(map(bool, marks)) > len(marks) / 2
    for sentence in re.finditer(r"[^.!?\n]+[.!?]*", comment["comment_text"]):
        if not located or not 3 <= len(sentence[0].split()) <= 40:
            continue
        votes = [{span["type"] for span in spans if _overlaps(span, sentence)} for spans in marks]
        if (labels := _labels([vote for vote in votes if vote], len(votes))) is not None:
            yield message(sentence[0].strip(), labels, comment["comment_id"])


def _overlaps(span: Row, sentence: re.Match[str]) -> bool:
    start, end = span["start"], span["end"]
    return bool(start and end) and int(start) < sentence.end() and int(end) > sentence.start()


def _labels(votes: list[set[str]], annotators: int) -> dict[str, float] | None:
    if not votes:
        # Unmarked is weaker than harmless, hence the doubt.
        return dict.fromkeys(TYPES, 0.0) | {"abusive": 0.1, "spans:toxic": 0.0}
    if len(votes) <= annotators / 2:
        return None
    share = {name: sum(kind in vote for vote in votes) / len(votes) for name, kind in TYPES.items()}
    labels = share | {"spans:toxic": 1.0}
    aimed = max(share["insult"], share["identity_attack"], share["threat"])
    if aimed > 0.6:
        labels |= {"abusive": 0.9, "targeted": 1.0}
    elif share["profanity"] > 0.6 and aimed < 0.4:
        labels["targeted"] = 0.0
    return labels
