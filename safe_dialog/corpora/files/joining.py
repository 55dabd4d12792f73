"""Conversations from rows that hold a turn, or a prompt and its response, each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from safe_dialog.conversation import MAX_TURNS, Conversation, as_conversation
from safe_dialog.corpora.files.gathering import gathered
from safe_dialog.corpora.files.layout import Layout, choose_layout
from safe_dialog.corpora.files.messages import messages_in, response_column
from safe_dialog.corpora.files.ordering import in_order
from safe_dialog.corpora.files.records import as_id, is_spoken, turns_from
from safe_dialog.corpora.files.rows import Conversations, Fields, Job, Row
from safe_dialog.errors import InputError

# The rows that decide how a file is laid out.
SAMPLE = 200


def conversations_in(rows: Iterator[Row], job: Job, ahead: int) -> Conversations:
    first, sample = list[Row](), list[Fields]()
    for row in rows:
        first.append(row)
        sample += [row[1]] if isinstance(row[1], dict) else []
        if len(sample) == ahead or len(first) == 10 * ahead:
            break
    yield from joined(chain(first, rows), choose_layout(sample, job, may_wait=ahead > 1), job)


def joined(rows: Iterable[Row], layout: Layout, job: Job) -> Conversations:
    held: list[tuple[int, Fields]] = []
    current, size = None, 0
    for mark, (line, value) in gathered(rows, layout, job):
        if isinstance(value, InputError):
            job.bad(line, value)
            continue
        turns = 2 if isinstance(value, dict) and response_column(value, job.options) else 1
        if held and (mark != current or size + turns > MAX_TURNS):
            if mark == current:
                job.note(f"A conversation of over {MAX_TURNS:,} turns was read in parts.")
            yield from _conversation(held, layout, job)
            held, size = [], 0
        if isinstance(value, Conversation):
            yield value
        elif value is not None and mark is None:
            yield from _conversation([(line, value)], layout, job)
        elif value is not None:
            held.append((line, value))
            current, size = mark, size + turns
    yield from _conversation(held, layout, job)


def _conversation(rows: list[tuple[int, Fields]], layout: Layout, job: Job) -> Conversations:
    rows = in_order(rows, job)
    turns: list[Any] = []
    spoken = 0
    for line, fields in rows:
        try:
            messages = messages_in(fields, job.options, layout.named)
            # Rows of a prompt and a response each repeat the instructions.
            repeats = turns and len(messages) > 1 and messages[0]["role"] == "system"
            new = list(turns_from(messages[bool(repeats) :], job.options, spoken))
        except InputError as error:
            job.bad(line, error)
            continue
        turns += new
        spoken += sum(map(is_spoken, new))
    if spoken:
        yield replace(as_conversation(turns), id=as_id(rows[0][1].get(layout.key or "")))
