"""ChatGPT's `conversations.json`: each chat is a tree, since a message can be edited or redrawn."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from safe_dialog.conversation import Conversation, as_conversation
from safe_dialog.corpora.files.records import as_id
from safe_dialog.corpora.files.rows import Fields, Job
from safe_dialog.errors import InputError

MOST_BRANCHES = 1000


def is_chat(record: Fields) -> bool:
    return isinstance(record.get("mapping"), dict) and not record.keys() & {"text", "turns"}


def conversations(record: Fields, job: Job) -> list[Conversation]:
    try:
        return list(_branches(record, job))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"this ChatGPT chat is incomplete ({error!r}); export it again.") from None


def _branches(record: Fields, job: Job) -> Iterator[Conversation]:
    nodes, id = record["mapping"], as_id(record.get("conversation_id") or record.get("id"))
    parents = {node.get("parent") for node in nodes.values()}
    ends = [key for key in nodes if key not in parents]
    shown = record.get("current_node") or (ends or [None])[-1]
    others = [key for key in ends if key != shown]
    if others and not job.options.all_branches:
        job.note(
            "Of each ChatGPT chat, the branch last shown was read; --all-branches also reads "
            "what was edited or regenerated."
        )
        others = []
    if len(others) > MOST_BRANCHES:
        raise InputError(f"this chat has over {MOST_BRANCHES:,} branches; drop --all-branches.")
    for number, end in enumerate([shown, *others], 1):
        messages = [message for node in _path(nodes, end) if (message := _message(node))]
        if any(message["role"] in ("user", "assistant") for message in messages):
            yield replace(as_conversation(messages), id=f"{id}/{number}" if number > 1 else id)


def _path(nodes: dict[str, Any], end: str | None) -> list[Any]:
    path: dict[str, Any] = {}
    while end is not None:
        if end in path:
            raise InputError("this ChatGPT chat's messages lead in a circle; export it again.")
        path[end] = nodes[end]
        end = nodes[end].get("parent")
    return list(reversed(path.values()))


def _message(node: Fields) -> Fields | None:
    """Thinking, and what the model sends to its tools, was not said to the user."""
    if not (message := node.get("message")) or message.get("recipient") not in (None, "all"):
        return None
    content = message["content"]
    parts = content.get("parts") or [content.get("text")]
    # A voice chat has its words in parts of their own, beside the sound.
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    text = "\n".join(filter(None, texts))
    return {"role": message["author"]["role"], "content": text} if text.strip() else None
