"""Decoded JSON values: whole conversations, or rows of a turn each that are joined as in CSV."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files import chatgpt, slack
from safe_dialog.corpora.files.columns import RESPONSE_COLUMNS, columns_of, find, id_column, lowered
from safe_dialog.corpora.files.joining import SAMPLE, conversations_in
from safe_dialog.corpora.files.layout import may_be_key
from safe_dialog.corpora.files.records import (
    FORMAT_VERSION,
    ROLE_KEYS,
    SHAPES,
    TURN_LISTS,
    conversation_from,
    is_whole,
)
from safe_dialog.corpora.files.rows import Conversations, Fields, Job, ReadOptions, Row
from safe_dialog.errors import InputError

# Under any other key, such as "history", a list of messages is one conversation.
_ROW_LISTS = ("data", "rows", "items", "results", "records")

# After its line: each decoded value, or what is wrong with it.
Values = Iterator[tuple[int, Any]]


def conversations_in_values(values: Values, job: Job) -> Conversations:
    rows = (row for line, value in values for row in _rows(line, value, job))
    for line, first in rows:
        if isinstance(first, InputError):
            job.bad(line, first)
        elif isinstance(first, dict):
            yield from _from_rows(first, chain([(line, first)], rows), job)
        elif first:
            yield first


def in_channel(message: object, export: Fields) -> object:
    """A message of DiscordChatExporter's, with the id that the export gives only once."""
    channel = export.get("channel")
    id = channel.get("id") if isinstance(channel, dict) else None
    return message | {"conversation_id": id or "channel"} if isinstance(message, dict) else message


def _from_rows(first: Fields, rows: Iterator[Row], job: Job) -> Conversations:
    if slack.is_message(first):
        return slack.conversations(rows, job)
    waits = job.live and not first.keys() & ROLE_KEYS
    return conversations_in(rows, job, 1 if waits else SAMPLE)


def _rows(line: int, value: object, job: Job) -> Iterator[Row]:
    if isinstance(value, InputError):
        yield line, value
        return
    records = _unwrapped(value, job.options)
    for number, record in enumerate(records, 1):
        fields = lowered(record) if isinstance(record, dict) else {}
        try:
            if chatgpt.is_chat(fields):
                yield from ((line, each) for each in chatgpt.conversations(fields, job))
            elif _is_row(fields, job.options):
                yield line, fields
            else:
                conversation = conversation_from(record, job.options)
                _note_unread_response(fields, conversation, job)
                yield line, conversation
        except InputError as error:
            place = f"record {number} of the list that starts here: " * (len(records) > 1)
            yield line, InputError(f"{place}{error}")


def _note_unread_response(fields: Fields, read: Conversation, job: Job) -> None:
    if fields.keys() & TURN_LISTS and (key := find(fields, RESPONSE_COLUMNS)):
        said = fields[key]
        if said and isinstance(said, str) and said != read.turns[-1].text:
            job.note(
                f"The {key!r} beside each list of turns was not read; --response-column {key} "
                "adds it as the last turn."
            )


def _is_row(fields: Fields, options: ReadOptions) -> bool:
    """Whether the record may need others to make a conversation."""
    if is_whole(fields, options) or fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        return False
    if options.id_column:
        return id_column(fields, options) is not None
    if slack.is_message(fields) or ("role" in fields and "tool_calls" in fields):
        return True
    columns = columns_of(fields, options)
    return columns is not None and bool(
        options.group or columns.speaker or columns.response or any(map(may_be_key, fields))
    )


def _unwrapped(value: object, options: ReadOptions) -> list[Any]:
    """The records inside a wrapper such as {"data": [...]}, or else the value itself."""
    record = lowered(value) if isinstance(value, dict) else {}
    messages = value if isinstance(value, list) else record.get("messages")
    if isinstance(messages, list) and "guild" in record:
        return [in_channel(message, record) for message in messages]
    if _all_records(messages) and all(slack.is_message(each) for each in messages or ()):
        return list(messages or ())
    own = [record[key] for key in (*SHAPES, "text") if key in record]
    for inner in filter(_all_records, own or record.values()):
        if all(lowered(item).keys() & set(SHAPES) for item in inner):
            return list(inner)
    if own or columns_of(record, options):
        return [value]
    for key, inner in record.items():
        found = (
            [columns_of(lowered(item), options) for item in inner] if _all_records(inner) else []
        )
        if found and all(found) and key in _ROW_LISTS:
            return list(inner)
        if found and all(columns and columns.speaker for columns in found):
            return [record | {"turns": inner}]
    return [value]


def _all_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)
