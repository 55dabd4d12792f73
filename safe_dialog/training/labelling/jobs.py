"""The replies to label, or the contexts that a bot is to answer first, streamed from the input."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.held_out import HeldOut
from safe_dialog.corpora.reddit.pairs import MARK
from safe_dialog.training.labelling.config import LabelConfig

# More than any backbone is trained on, and it keeps a long chat's rows from growing without end.
MOST_CONTEXT_TURNS = 10


class Job(NamedTuple):
    id: str
    # The conversation's first turn, which decides its split.
    opening: str
    context: list[str]
    replies: list[str]


def jobs(config: LabelConfig, on_bad: Callable[[str], None] | None = None) -> Iterator[Job]:
    for conversation in _conversations(config, on_bad):
        if config.bot:
            conversation = conversation.unanswered()
        texts, alternatives = conversation.texts, [t.text for t in conversation.alternatives]
        last = len(texts) if config.bot or alternatives else len(texts) - 1
        opening = salted(texts[0], conversation.id)
        for position in range(min(1, last) if config.every_turn else last, last + 1):
            replies = texts[position : position + 1] or alternatives
            context = texts[max(0, position - MOST_CONTEXT_TURNS) : position]
            yield Job(f"{conversation.id}/{position}", opening, context, replies)


def salted(opening: str, thread_id: object) -> str:
    """The Reddit pairs are split by the same hash, so their training rows would give no dev."""
    return MARK * (MARK in str(thread_id)) + opening


def _conversations(
    config: LabelConfig, on_bad: Callable[[str], None] | None
) -> Iterator[Conversation]:
    for number, file in enumerate(config.files, 1):
        for row in read_conversations(file, config.reading, on_bad):
            yield replace(row, id=f"{number}:{row.id}") if len(config.files) > 1 else row
    if config.corpora:
        held_out = HeldOut({"toxichat", *config.corpora})
        for name in dict.fromkeys(config.corpora):
            for number, row in enumerate(load_corpus(name, "train"), 1):
                if not held_out.leaks(*(turn.text for turn in row.all_turns)):
                    yield replace(row, id=f"{name}:{number}")
