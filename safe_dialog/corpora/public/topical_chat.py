"""Topical-Chat: friendly conversations. Train and dev come from `valid_freq`."""

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.labels import HARMLESS
from safe_dialog.corpora.public.common import read_json, split_of

LABELS = HARMLESS | {"goes_along": 0.0}


def read(split: str) -> list[Conversation]:
    chats = read_json("topical_chat", "test_freq.json" if split == "test" else "valid_freq.json")
    return [
        Conversation(tuple(Turn(t["message"], t["agent"], LABELS) for t in chat["content"]), id)
        for id, chat in chats.items()
        if split == "test" or split_of(id, test_percent=0, dev_percent=15) == split
    ]
