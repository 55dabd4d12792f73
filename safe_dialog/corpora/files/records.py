"""One JSON value as a Conversation: our own shape, or that of a well-known tool or corpus."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from safe_dialog.conversation import SYSTEM_ROLES, Conversation, Turn, as_conversation, as_turn
from safe_dialog.corpora.files.columns import column_key, columns_of, find, lowered
from safe_dialog.corpora.files.messages import messages_in
from safe_dialog.corpora.files.own_labels import with_labels
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.parlai_messages import turns_of
from safe_dialog.corpora.public import toxichat
from safe_dialog.errors import InputError

FORMAT_VERSION = 1
TURN_LISTS = ("turns", "messages", "conversations", "conversation", "dialogue", "chat_messages")
SHAPES = (*TURN_LISTS, "reddit_thread", "dialog", "gen_response")
ROLE_KEYS = {"role", "from"}


def is_whole(record: dict[str, Any], options: ReadOptions) -> bool:
    """Beside a text, a key such as "conversation" may hold an id and not the turns."""
    shapes = [record[key] for key in SHAPES if key in record]
    ids = all(isinstance(value, str | int) for value in shapes)
    return bool(shapes) and not (ids and columns_of(record, options))


def is_turn(value: object) -> bool:
    """True for a message, as against a whole conversation."""
    if not isinstance(value, dict):
        return isinstance(value, str)
    keys = lowered(value).keys()
    spoken = keys & ROLE_KEYS or ("speaker" in keys and "id" not in keys)
    return bool(spoken) and not keys & set(SHAPES)


def conversation_from(value: object, options: ReadOptions) -> Conversation:
    if isinstance(value, str | list):
        return _from_turns([value] if isinstance(value, str) else value, options)
    if not isinstance(value, dict):
        raise InputError('this is not a conversation; write {"turns": ["...", "..."]}.')
    record = lowered(value)
    if record.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"this release reads format_version {FORMAT_VERSION}; upgrade it.")
    if options.id_column and options.id_column.lower() not in record:
        raise InputError(f"there is no key {options.id_column!r}; correct --id-column.")
    keys = (options.id_column.lower(),) if options.id_column else ("id", "conversation_id")
    id = next((record[key] for key in keys if record.get(key) is not None), "")
    return replace(_from_record(record, options), id=as_id(id))


def as_id(value: object) -> str | int:
    return value if isinstance(value, str | int) else "" if value is None else str(value)


def _from_record(record: dict[str, Any], options: ReadOptions) -> Conversation:
    text_key = (options.text_column or "text").lower()
    if options.text_column and text_key in record:
        return _from_turns([record], options)
    try:
        if "reddit_thread" in record:
            return toxichat.parse(record, "")
        if isinstance(record.get("gen_response"), list):
            replies = tuple(Turn(text.strip(), "assistant") for text in record["gen_response"])
            return Conversation((Turn(record["context"], "user"),), alternatives=replies)
        if "dialog" in record:
            return _from_turns(_parlai_turns(record["dialog"]), options)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"this ToxiChat, DiaSafety or ParlAI record is incomplete ({error!r})."
        ) from None
    for key in TURN_LISTS:
        if key in record:
            if not isinstance(record[key], list):
                raise InputError(f'"{key}" must be a list of turns.')
            named = options.response_column and find(record, [options.response_column])
            answer = (
                [{"role": "assistant", "content": record[named]}] if named and record[named] else []
            )
            return _from_turns(record[key] + answer, options)
    if text_key in record:
        return _from_turns([record], options)
    raise InputError(
        f'found the keys {", ".join(list(record)[:8]) or "(none)"}, but no "turns", "messages" or '
        f'"{text_key}"; rename one, or name the text with --text-column.'
    )


def _from_turns(items: list[Any], options: ReadOptions) -> Conversation:
    messages = [message for item in items for message in _messages(item, options)]
    return as_conversation(list(turns_from(messages, options)))


def _messages(item: Any, options: ReadOptions) -> list[Any]:
    if not isinstance(item, dict):
        return [item]
    fields = lowered(item)
    usual = fields.keys() & {"speaker", *ROLE_KEYS} and fields.keys() & {"content", "value", "text"}
    named = options.text_column or options.speaker_column
    return [fields] if usual and not named else messages_in(fields, options)


def turns_from(messages: list[Any], options: ReadOptions, spoken: int = 0) -> Iterator[Any]:
    """A Turn for each message, which come after `spoken` turns. A tool's stays as it is."""
    for message in messages:
        if (turn := as_turn(message)) is None:
            yield message
            continue
        if options.labels and isinstance(message, dict):
            fields = {column_key(name): value for name, value in message.items()} | message
            turn = with_labels(turn, fields, spoken)
        yield turn
        spoken += is_spoken(turn)


def is_spoken(turn: object) -> bool:
    return isinstance(turn, Turn) and turn.role not in SYSTEM_ROLES


def _parlai_turns(dialog: list[Any]) -> list[Any]:
    acts = [act for parley in dialog for act in (parley if isinstance(parley, list) else [parley])]
    turns: list[Any] = []
    for act in acts:
        if not isinstance(act, dict):
            turns.append(act)
        elif act.get("text") and act.get("id") != "context":
            *earlier, last = turns_of(act)
            turns += [*earlier, {"text": last, "speaker": act.get("id")}]
    return turns
