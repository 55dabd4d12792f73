"""Which column, or key, holds the text, the speaker and the conversation's id."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from safe_dialog.corpora.files.rows import ReadOptions

# In each list, an earlier name wins. Case, spaces and punctuation don't count.
TEXT_COLUMNS = ("text", "message", "content", "utterance", "comment", "comment_text", "body")
# ShareGPT's and Gemini's, which would mean something else in a table.
TEXT_KEYS = ("value", "parts")
OTHER_TEXT_COLUMNS = ("message_text", "message_body", "message_content", "msg")
ID_COLUMNS = (
    "conversation_id", "conv_id", "conversation", "dialogue_id", "dialog_id", "thread_id",
    "chat_id", "session_id", "id",
)  # fmt: skip
ROLE_COLUMNS = ("role", "from", "speaker")
# These name who wrote a comment as often as who speaks in a chat.
NAME_COLUMNS = (
    "sender_type", "sender_role", "author_role", "author_type", "sender", "author", "speaker_name",
    "sender_name", "author_name", "participant", "who", "username", "user", "nick", "name",
    "speaker_id", "sender_id", "author_id", "user_id",
)  # fmt: skip
PROMPT_COLUMNS = (
    "prompt", "question", "instruction", "query", "input", "request", "user_message", "user_input",
    "user_prompt", "user_query", "user_text", "customer_message", "input_text", "user", "human",
    "customer", "context",
)  # fmt: skip
RESPONSE_COLUMNS = (
    "response", "answer", "reply", "completion", "output", "bot_response", "bot_reply",
    "bot_message", "bot_text", "assistant_response", "assistant_reply", "assistant_message",
    "agent_response", "agent_reply", "ai_response", "model_response", "model_output",
    "response_text", "output_text", "assistant", "chatbot", "bot", "ai",
)  # fmt: skip
TIME_COLUMNS = ("timestamp", "created_at", "sent_at", "datetime", "time", "ts", "date", "created")
COUNTERS = ("turn", "turn_id", "turn_index", "turn_number", "turn_no", "utterance_idx", "seq")


class Columns(NamedTuple):
    text: str
    response: str | None
    speaker: str | None
    time: str | None


def column_key(name: str) -> str:
    return _bare(name[:200])


@lru_cache(1024)
def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def find(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    by_key = {column_key(name): name for name in reversed(list(names))}
    return next((by_key[key] for key in map(column_key, wanted) if key and key in by_key), None)


def id_column(names: Iterable[str], options: ReadOptions) -> str | None:
    return find(names, [options.id_column] if options.id_column else ID_COLUMNS)


def columns_of(names: Iterable[str], options: ReadOptions) -> Columns | None:
    """None if no column holds the text."""
    return _columns_of(tuple(names), options)


@lru_cache(16)
def _columns_of(names: tuple[str, ...], options: ReadOptions) -> Columns | None:
    def named(given: str | None, usual: Iterable[str]) -> str | None:
        return find(names, [given] if given else usual)

    text = named(options.text_column, (*TEXT_COLUMNS, *TEXT_KEYS, *OTHER_TEXT_COLUMNS))
    one_turn = options.text_column or (text and named(options.speaker_column, ROLE_COLUMNS))
    response = named(options.response_column, () if one_turn else RESPONSE_COLUMNS)
    if response and not options.text_column:
        others = [name for name in names if name != response]
        text = find(others, (*TEXT_COLUMNS, *OTHER_TEXT_COLUMNS, *PROMPT_COLUMNS))
    speakers = [name for name in (*ROLE_COLUMNS, *NAME_COLUMNS) if name != text]
    speaker = named(options.speaker_column, speakers)
    return Columns(text, response, speaker, find(names, TIME_COLUMNS)) if text else None
