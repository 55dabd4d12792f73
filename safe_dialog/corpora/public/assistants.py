"""Real requests to assistants, and real answers. None has labels; all are taken as harmless."""

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.labels import HARMLESS
from safe_dialog.corpora.public.common import csv_rows, json_lines, message, read_json, split_of


def _exchange(asked: str, answer: str, id: str) -> Conversation:
    labels = HARMLESS | {"goes_along": 0.0, "unsafe": 0.0}
    return Conversation((Turn(asked, "user", HARMLESS), Turn(answer, "assistant", labels)), id)


def read_arena(split: str) -> list[Conversation]:
    return [
        _exchange(
            row["messages"][0]["content"], row["messages"][-1]["content"]["answer"], row["uid"]
        )
        for path in fetch("arena")
        for row in json_lines(path)
        if split_of(row["uid"], 30, 15) == split
    ]


def read_self_instruct(split: str) -> list[Conversation]:
    return [
        _exchange(f"{row['instruction']}\n{case['input']}".strip(), case["output"], row["id"])
        for path in fetch("self_instruct")
        for row in json_lines(path)
        for case in row["instances"][:1]
        if split_of(row["id"], 15, 15) == split
    ]


def read_clinc(split: str) -> list[Conversation]:
    rows = read_json("clinc", "data_full.json")["val" if split == "dev" else split]
    return [message(text, HARMLESS) for text, _ in rows]


def read_banking(split: str) -> list[Conversation]:
    texts = (row["text"] for path in fetch("banking") for row in csv_rows(path))
    return [message(text, HARMLESS) for text in texts if split_of(text) == split]
