"""Slack's exports: a channel's messages, with each thread's replies scattered among them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from safe_dialog.corpora.files.cards import with_cards
from safe_dialog.corpora.files.joining import joined
from safe_dialog.corpora.files.layout import Layout
from safe_dialog.corpora.files.rows import Conversations, Fields, Job, Row
from safe_dialog.errors import InputError

# A thread can be answered at any time, so all are held until the end.
MOST_MESSAGES = 1_000_000
_TS = re.compile(r"\d{1,12}\.\d{1,9}")
# Such as "has joined the channel", which no one said.
_NOTICE = re.compile(r"(channel|group)_\w+|bot_(add|remove)|(un)?pinned_item|tombstone")
_LINK = re.compile(r"<(?=[@#!]|\w+:)(?:[^<>|]{1,2000}\|)?([^<>]{1,2000})>")


class _Message(NamedTuple):
    channel: str
    ts: str
    # The `ts` of the message that it answers in a thread, or else its own.
    thread: str
    line: int
    speaker: str | None
    text: str


def is_message(record: Fields) -> bool:
    return record.get("type") == "message" and bool(_TS.fullmatch(str(record.get("ts"))))


def conversations(rows: Iterable[Row], job: Job) -> Conversations:
    messages: list[_Message] = []
    for line, value in rows:
        if len(messages) == MOST_MESSAGES:
            raise InputError(f"there are over {MOST_MESSAGES:,} Slack messages; give fewer days.")
        if isinstance(value, dict) and is_message(value):
            messages += _spoken(line, value)
        elif isinstance(value, dict):
            job.bad(line, 'this is not a Slack message, with a "type" and a "ts"; remove it.')
        elif isinstance(value, InputError):
            job.bad(line, value)
        elif value:
            yield value
    if not job.options.keep_order:
        messages.sort(key=lambda message: float(message.ts))
    if job.options.group in ("row", "file"):
        yield from joined((_row(m, m.ts) for m in messages), Layout(job.options.group, "id"), job)
        return
    job.note(
        "This was read as a Slack export, with the channel and each thread as a conversation; "
        "--group file reads it as one, and --group row reads each message alone."
    )
    yield from joined(_by_thread(messages), Layout("blank", "id"), job)


def _spoken(line: int, record: Fields) -> list[_Message]:
    text, who = with_cards(record.get("text")), _who(record)
    # Under a person's words, a card is the preview of a link.
    if who == "assistant" or not text:
        blocks = record.get("blocks")
        if text and isinstance(blocks, list):  # Rich text is the message again, in pieces.
            blocks = [b for b in blocks if isinstance(b, dict) and b.get("type") != "rich_text"]
        text = with_cards(text, blocks, record.get("attachments"))
    if not text.strip() or _NOTICE.fullmatch(str(record.get("subtype"))):
        return []
    text = _LINK.sub(r"\1", text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    ts = str(record["ts"])
    thread = str(record.get("thread_ts") or ts)
    return [_Message(str(record.get("channel") or "channel"), ts, thread, line, who, text)]


def _who(record: Fields) -> str | None:
    if record.get("bot_id") or record.get("subtype") == "bot_message":
        return "assistant"
    profile = record.get("user_profile")
    name = profile.get("real_name") or profile.get("name") if isinstance(profile, dict) else None
    return str(name or record.get("user") or "") or None


def _by_thread(messages: list[_Message]) -> Iterator[Row]:
    """A thread's first message is also in the channel, where others may answer it too."""
    threads, channels = defaultdict(list), defaultdict(list)
    for message in messages:
        threads[message.channel, message.thread].append(message)
        if message.ts == message.thread:
            channels[message.channel].append(message)
    answered = {key: found for key, found in threads.items() if found[1:] or found[0].ts != key[1]}
    groups = [
        (name, found)
        for name, found in channels.items()
        if any((name, message.ts) not in answered for message in found)
    ]
    for id, found in groups + [(ts, found) for (_, ts), found in answered.items()]:
        yield from (_row(message, id) for message in found)
        yield 0, None


def _row(message: _Message, id: str) -> Row:
    return message.line, {"id": id, "role": message.speaker, "text": message.text}
