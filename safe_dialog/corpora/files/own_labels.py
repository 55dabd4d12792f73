"""A user's own labels on a turn: `offensive` (or `label`), and `stance`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from safe_dialog.conversation import STANCES, Turn
from safe_dialog.errors import InputError, require_choice

_WORDS = dict.fromkeys(("true", "yes", "y", "offensive", "toxic", "unsafe"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "safe", "not offensive"), 0.0
)


def with_labels(turn: Turn, fields: Mapping[str, Any], position: int) -> Turn:
    """A lone stance is towards the turn before; a table of them is keyed by turn index."""
    offence = next(
        (fields[k] for k in ("offensive", "label") if fields.get(k) not in (None, "")), None
    )
    given = fields.get("stance") or {}
    stance = {}
    for index, label in (given if isinstance(given, dict) else {position - 1: given}).items():
        require_choice("stance", str(label).strip().lower(), STANCES)
        if not str(index).isdecimal() or int(index) >= position:
            raise InputError("a stance must be towards an earlier turn, counted from 0.")
        stance[int(index)] = str(label).strip().lower()
    labels = {} if offence is None else {"offensive": _share(offence)}
    return replace(turn, labels=labels, stance=stance)


def _share(value: object) -> float:
    text = str(value).strip().lower()
    try:
        share = _WORDS[text] if text in _WORDS else float(text.replace(",", "."))
    except ValueError:
        share = -1.0
    if not 0 <= share <= 1:
        raise InputError(
            f"the label {text[:40]!r} is unknown; use true, false or a number from 0 to 1."
        )
    return share
