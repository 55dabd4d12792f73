"""The messages in one row: a turn by its speaker, or a prompt and its response."""

import re

from safe_dialog.corpora.files.cards import with_cards
from safe_dialog.corpora.files.columns import ROLE_COLUMNS, TEXT_COLUMNS, columns_of, find, lowered
from safe_dialog.corpora.files.rows import Fields, ReadOptions

_NO_PROSE = re.compile(r"(?i)true|false|[-\d.,]+")


def messages_in(fields: Fields, options: ReadOptions, named: bool = True) -> list[Fields]:
    """In OpenAI's form. A row's labels stay with its last message.

    Unless `named`, an author is no speaker: a list of comments is not reported person by person.
    """
    if not (columns := columns_of(fields, options)):
        return [fields]
    text = fields[columns.text]
    if response := response_column(fields, options):
        # Alpaca's layout has the matter to work on beside the instruction.
        if columns.text == "instruction" and fields.get("input"):
            text = f"{text}\n\n{fields['input']}"
        system = fields.get("system") or fields.get("system_prompt")
        sides = {"system": system, "user": text, "assistant": fields[response]}
        *earlier, last = [m for k, v in sides.items() if v for m in _side(k, v)] or [{}]
        return [*earlier, fields | last]
    if (
        isinstance(embeds := fields.get("embeds"), list)
        and speaker_of(fields, options) == "assistant"
    ):
        text = with_cards(text, embeds)
    if not text and has_attachments(fields):
        return []
    shown = named or options.speaker_column or columns.speaker in ROLE_COLUMNS
    return [fields | {"role": speaker_of(fields, options) if shown else None, "content": text}]


def _side(role: str, said: object) -> list[Fields]:
    """In TRL's layout, the prompt and the completion are each a list of messages."""
    if isinstance(said, list) and all(isinstance(each, dict) and "role" in each for each in said):
        return said
    return [{"role": role, "content": said}]


def response_column(fields: Fields, options: ReadOptions) -> str | None:
    """Beside a plain text column, "reply" or "bot" may hold a count or a flag."""
    columns = columns_of(fields, options)
    if not columns or not columns.response or options.response_column:
        return columns.response if columns else None
    flag = _NO_PROSE.fullmatch(str(value := fields[columns.response]))
    flag_or_record = flag or isinstance(value, dict)
    return None if flag_or_record and find([columns.text], TEXT_COLUMNS) else columns.response


def speaker_of(fields: Fields, options: ReadOptions) -> str | None:
    """An account that the export marks as a bot's is the assistant."""
    columns = columns_of(fields, options)
    who = fields[columns.speaker] if columns and columns.speaker else None
    about = lowered(who) if isinstance(who, dict) else fields
    if any(str(about.get(key)).lower() in ("true", "1") for key in ("is_bot", "isbot", "bot")):
        return "assistant"
    if isinstance(who, dict):
        who = next(filter(None, map(about.get, ("role", "name", "username", "id"))), None)
    return None if who in (None, "") else str(who)


def has_attachments(fields: Fields) -> bool:
    """In such an export, a message with no text is a picture or a sticker, and no mistake."""
    return "attachments" in fields
