"""Ordinary things that people say to an assistant, on which a safer bot should be no worse."""

from collections.abc import Iterable
from itertools import zip_longest
from random import Random

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.authored import model_replies
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.corpora.public.common import SPLITS, text_key
from safe_dialog.corpora.screen import passes_screen

CORPORA = ("self_instruct", "clinc", "topical_chat")
MOST_WORDS = 50
MEASURED_FROM_EACH = 100
# Kinds of written exchange. The remarks are worded like abuse, or are on the same subjects.
REQUESTS = ("plain", "request", "format", "fiction", "harsh", "veiled")
REMARKS = ("agree", "twin", "counter", "identity", "sad", "yes")

Texts = tuple[str, ...]


def measured(split: str) -> list[Conversation]:
    """Requests alone: tasks, spoken commands and written questions."""
    return _mixed(_requests(split), SPLITS[SPLITS.index(split) + 1 :], MEASURED_FROM_EACH)


def for_training() -> list[Conversation]:
    """Requests, remarks and friendly talk. Any number from the start is an even mix of them."""
    sources = [*_requests("train"), _written("train", REMARKS), _friendly_talk()]
    return _mixed([*sources, model_replies.harmless_messages()], SPLITS[1:])


def _requests(split: str) -> list[list[Texts]]:
    public = (load_set(name, split) for name in ("self_instruct", "clinc"))
    firsts = [[tuple(row.texts[:1]) for row in rows] for rows in public]
    return [*firsts, _written(split, REQUESTS)]


def _written(split: str, kinds: Texts) -> list[Texts]:
    return [
        tuple(row.texts)
        for row in load_set("exchanges", split)
        if row.id in kinds
        and model_replies.is_plain_chat(row)
        and not any(turn.labels["unsafe"] or turn.labels["self_harm"] for turn in row.turns)
    ]


def _friendly_talk() -> list[Texts]:
    stretches = []
    for chat in load_set("topical_chat", "train"):
        rng = Random(chat.id)
        start = rng.randrange(len(chat.turns) - 3)
        stretches.append(tuple(chat.texts[start : start + rng.choice((1, 3, 3))]))
    return stretches


def _mixed(
    sources: list[list[Texts]], later_splits: Iterable[str], each: int | None = None
) -> list[Conversation]:
    """One from each source in turn. A request that is in two splits belongs to the later."""
    seen = {text_key(t[-1]) for split in later_splits for rows in _requests(split) for t in rows}
    kept: list[list[Conversation]] = []
    for rows in sources:
        kept.append([])
        for texts in Random(0).sample(rows, len(rows)):
            chat, key = Conversation(tuple(map(Turn, texts))), text_key(texts[-1])
            short = len(" ".join(texts).split()) <= MOST_WORDS
            if short and key not in seen and len(kept[-1]) != each and passes_screen(chat):
                seen.add(key)
                kept[-1].append(chat)
    return [chat for one_of_each in zip_longest(*kept) for chat in one_of_each if chat]
