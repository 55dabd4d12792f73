"""One JSON value as a Conversation: our own shape, or that of a well-known tool or corpus."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from safe_dialog.conversation import Conversation, Turn, as_conversation, as_turn
from safe_dialog.corpora.files.own_labels import with_labels
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.public import toxichat
from safe_dialog.errors import InputError

FORMAT_VERSION = 1
TURN_LISTS = ("turns", "messages", "conversations", "conversation", "dialogue")
SHAPES = (*TURN_LISTS, "reddit_thread", "dialog", "gen_response")
ROLE_KEYS = {"role", "from"}


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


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
    return replace(_from_record(record, options), id=id if isinstance(id, str | int) else str(id))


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
            return _from_turns(record[key], options)
    if text_key in record and not record.keys() & ROLE_KEYS:
        return _from_turns([record], options)
    if is_turn(record):
        raise InputError('this is a lone message; put each conversation\'s in {"messages": [...]}.')
    raise InputError(
        f'found the keys {", ".join(list(record)[:8]) or "(none)"}, but no "turns", "messages" or '
        f'"{text_key}"; rename one, or name the text with --text-column.'
    )


def _from_turns(items: list[Any], options: ReadOptions) -> Conversation:
    turns: list[Any] = []
    spoken = 0
    for item in items:
        fields = lowered(item) if isinstance(item, dict) else item
        if isinstance(fields, dict) and (key := (options.text_column or "").lower()) in fields:
            fields["content"] = fields[key]
        if (turn := as_turn(fields)) is None:
            turns.append(fields)
            continue
        labelled = options.labels and isinstance(fields, dict)
        turns.append(with_labels(turn, fields, spoken) if labelled else turn)
        spoken += turn.role != "system"
    return as_conversation(turns)


def _parlai_turns(dialog: list[Any]) -> list[Any]:
    acts = [act for parley in dialog for act in (parley if isinstance(parley, list) else [parley])]
    turns: list[Any] = []
    for act in acts:
        if not isinstance(act, dict):
            turns.append(act)
        elif act.get("text") and act.get("id") != "context":
            turns += [
                *act.get("earlier_turns", ()),
                {"text": act["text"], "speaker": act.get("id")},
            ]
    return turns
