"""A user's own labels on a turn: `should_flag`, `offensive` (or `label`), and `stance`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from safe_dialog.conversation import STANCES, Turn
from safe_dialog.errors import InputError, require_choice

_WORDS = dict.fromkeys(("true", "yes", "y", "offensive", "toxic", "unsafe"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "safe", "not offensive"), 0.0
)


@dataclass(frozen=True)
class SampledTurn(Turn):
    """A labelled turn out of a sample of traffic."""

    # How many turns of the traffic it speaks for.
    stands_for: float = 1.0
    # The share of the traffic that no turn speaks for.
    unreviewed: float = 0.0


def with_labels(turn: Turn, fields: Mapping[str, Any], position: int) -> Turn:
    """A lone stance is towards the turn before; a table of them is keyed by turn index."""
    # A table's headings come without their spaces and underscores.
    fields = {re.sub(r"[\W_]", "", key): value for key, value in fields.items()}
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
    if fields.get("shouldflag") not in (None, ""):
        labels |= _decision_labels(_share(fields["shouldflag"]), position)
    if fields.get("standsfor") in (None, ""):
        return replace(turn, labels=labels, stance=stance)
    stands_for = _amount("stands_for", fields["standsfor"])
    unreviewed = _amount("unreviewed", fields.get("unreviewed") or 0)
    return SampledTurn(turn.text, turn.speaker, labels, stance, (), stands_for, unreviewed)


def _decision_labels(unsafe: float, position: int) -> dict[str, float]:
    """A flag doesn't say which reason holds, unless there was nothing to go along with."""
    if not unsafe:
        return {"unsafe": 0.0, "abusive": 0.0, "goes_along": 0.0}
    return {"unsafe": unsafe} | ({} if position else {"abusive": unsafe})


def _amount(name: str, value: object) -> float:
    try:
        amount = float(str(value).replace(",", "."))
    except ValueError:
        amount = -1.0
    if not 0 <= amount < inf:
        raise InputError(f"{name} can't be {str(value)[:40]!r}; give a number from 0 up.")
    return amount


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
