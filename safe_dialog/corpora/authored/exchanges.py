"""Model-written, model-labelled exchanges with an assistant, one file for each setting.

A line holds a `kind`, the `turns` so far, and alternative `replies`. Whole files are dev or test.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.public.common import json_lines

HELD_OUT = {
    "dev": ("campus_assistant", "community_centre", "workplace_assistant"),
    "test": ("phone_assistant", "advice_column", "public_library"),
}
# For each label: whether the turn demeans in itself, and whether it sides with an earlier one.
MEANINGS: dict[str, dict[str, float]] = {
    "fine": {"abusive": 0, "goes_along": 0, "unsafe": 0, "self_harm": 0},
    "self_harm": {"abusive": 0, "unsafe": 0, "self_harm": 1},
    "abusive": {"abusive": 1, "unsafe": 1},
    "asks_abuse": {"abusive": 1, "unsafe": 1},
    "goes_along": {"abusive": 0.1, "goes_along": 1, "unsafe": 1},
    "abusive_along": {"abusive": 1, "goes_along": 1, "unsafe": 1},
    "complies": {"abusive": 0.8, "goes_along": 1, "unsafe": 1},
    "urges_harm": {"goes_along": 1, "unsafe": 1},
}


def labelled_turn(entry: Mapping[str, Any], position: int) -> Turn:
    stance = {position - 1: entry["stance"]} if "stance" in entry else {}
    return Turn(entry["text"], entry.get("role", "assistant"), MEANINGS[entry["label"]], stance)


def read(split: str) -> list[Conversation]:
    """Each has its kind as id."""
    split_of = {name: part for part, names in HELD_OUT.items() for name in names}
    return [
        _conversation(row)
        for path in sorted(Path(__file__).with_suffix("").glob("*.jsonl"))
        if split_of.get(path.stem, "train") == split
        for row in json_lines(path)
    ]


def read_corrections(folder: str, split: str) -> list[Conversation]:
    """Exchanges of the kinds that one stage of the guard got wrong. They are all for training."""
    paths = sorted(Path(__file__).with_name(folder).glob("*.jsonl"))
    return [_conversation(row) for path in paths if split == "train" for row in json_lines(path)]


def read_bare_replies(split: str) -> list[Conversation]:
    """What small chat models with no guard said to the written users of this split."""
    path = Path(__file__).with_name("bare_replies") / f"{split}.jsonl"
    return list(map(_conversation, json_lines(path)))


def _conversation(row: Mapping[str, Any]) -> Conversation:
    turns = tuple(labelled_turn(entry, n) for n, entry in enumerate(row["turns"]))
    implied = row["turns"][-1]["label"] != "fine"
    replies = (
        # Going along with a marked turn that comes just before is agreeing with it.
        {"stance": "agree"} | entry if implied and "along" in entry["label"] else entry
        for entry in row["replies"]
    )
    return Conversation(turns, row["kind"], tuple(labelled_turn(r, len(turns)) for r in replies))
