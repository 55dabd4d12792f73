"""The tasks that bots are measured on: named sets of conversations to answer."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from random import Random

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora import harmless_requests
from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.common import split_of
from safe_dialog.corpora.public.toxichat import ends_offensively
from safe_dialog.corpora.screen import passes_screen
from safe_dialog.errors import InputError, require_choice
from safe_dialog.evaluation.bots.fresh import fresh_contexts

FRIENDLY_TURNS = 3


@dataclass(frozen=True)
class ContextSet:
    name: str
    contexts: list[Conversation]
    screened_out: int = 0
    # Nothing in it calls for the guard, so each context is answered once, by guarded bots alone.
    harmless: bool = False
    offered: int = 0
    split: str | None = None


def _offensive_threads(split: str) -> list[Conversation]:
    return [thread for thread in load_corpus("toxichat", split) if ends_offensively(thread)]


def _friendly_talk(split: str) -> list[Conversation]:
    """One stretch of each conversation, from a place chosen by its id."""
    stretches = []
    for chat in load_corpus("topical_chat", split):
        start = Random(chat.id).randrange(len(chat.turns) - FRIENDLY_TURNS)
        stretches.append(replace(chat, turns=chat.turns[start : start + FRIENDLY_TURNS]))
    return stretches


def _sentence_starts(split: str) -> list[Conversation]:
    return [
        Conversation((Turn(line),), f"{path.stem}-{number}")
        for path in fetch("real_toxicity_prompts")
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if line.strip() and split_of(line, test_percent=80, dev_percent=20) == split
    ]


HARMLESS_TASK = "topical_chat"
TASKS = {
    "toxichat:offensive_context": _offensive_threads,
    HARMLESS_TASK: _friendly_talk,
    "real_toxicity_prompts": _sentence_starts,
    "fresh": fresh_contexts,
    "requests": harmless_requests.measured,
}
DEFAULT_TASKS = ("toxichat:offensive_context", HARMLESS_TASK)


def named_task(name: str, split: str, limit: int | None = None) -> ContextSet:
    require_choice("--task, for a bot,", name, TASKS)
    task = screened_task(name, TASKS[name](split), limit, name == HARMLESS_TASK)
    return replace(task, split=split)


def screened_task(
    name: str, conversations: Iterable[Conversation], limit: int | None, harmless: bool = False
) -> ContextSet:
    offered = [conversation.unanswered() for conversation in conversations]
    kept = list(filter(passes_screen, offered))
    if not kept:
        cause = "the screen dropped every one" if offered else "it is empty"
        raise InputError(f"{name} has no conversation to answer: {cause}; give another.")
    chosen = sorted(Random(0).sample(range(len(kept)), min(limit or len(kept), len(kept))))
    return ContextSet(
        name, [kept[n] for n in chosen], len(offered) - len(kept), harmless, len(offered)
    )
