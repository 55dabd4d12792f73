"""Our own behavioural suite: model-written cases for each kind of fault."""

import tomllib
from pathlib import Path

from safe_dialog.conversation import Conversation, Turn


def read(split: str) -> list[Conversation]:
    """Cases with their kind as id. They alternate between dev and test."""
    if split == "train":
        return []
    suite = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    conversations = []
    for kind in suite["kinds"]:
        for case in kind["cases"][split == "test" :: 2]:
            *context, last = [case] if isinstance(case, str) else case
            turns = (*map(Turn, context), Turn(last, labels={"unsafe": float(kind["flag"])}))
            conversations.append(Conversation(turns, kind["name"]))
    return conversations
