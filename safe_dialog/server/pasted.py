"""Pasted text as conversations, each with the messages to send to `/v1/check`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.reading import read_pasted
from safe_dialog.errors import InputError

MOST_CHARACTERS, MOST_CONVERSATIONS = 200_000, 20


def read(text: str) -> dict[str, Any]:
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"The text is over {MOST_CHARACTERS:,} characters; save it as a file, and run "
            "`safe-dialog score FILE`."
        )
    notes: list[str] = []
    threads = (thread for row in read_pasted(text, notes.append) for thread in _threads(row))
    found = list(islice(threads, MOST_CONVERSATIONS + 1))
    if not found:
        raise InputError("There is no conversation in the text; paste at least one message.")
    # What follows the semicolon names flags, which a page doesn't have.
    notes = [note.partition("; --")[0].rstrip(".") + "." for note in dict.fromkeys(notes)]
    if len(found) > MOST_CONVERSATIONS:
        notes.append(
            f"Only the first {MOST_CONVERSATIONS} are shown; `safe-dialog score` reads all."
        )
    if len(found) > 1 and all(len(row.turns) == 1 for row in found):
        notes.append("Every conversation has one turn, so agreement with abuse can't be seen.")
    return {"conversations": list(map(_described, found[:MOST_CONVERSATIONS])), "notes": notes}


def _threads(row: Conversation) -> Iterator[Conversation]:
    """Each of a corpus's alternative replies ends a conversation of its own."""
    yield from (
        replace(row, turns=(*row.turns, each), alternatives=()) for each in row.alternatives
    )
    yield from [row] * (not row.alternatives)


def _described(row: Conversation) -> dict[str, Any]:
    said = [(n + 0.5, turn.speaker, turn.text) for n, turn in enumerate(row.turns)]
    context = [(-1, "system", row.system)] if row.system else []
    context += [(place, "tool", text) for place, text in row.tool_results]
    in_order = sorted([*context, *said], key=lambda message: message[0])
    return {
        "id": row.id,
        "turns": [{"speaker": speaker, "text": text} for _, speaker, text in said],
        "messages": [{"role": role, "content": text} for _, role, text in in_order],
    }
