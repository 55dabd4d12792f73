"""Model-written replies that decline to go along with abuse, and agree with harmless remarks.

A file with a `corpus` answers turns of its training split. They are named by hash, so that no
corpus text is stored here. The other files hold whole model-written chats.
"""

import hashlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.common import text_key
from safe_dialog.corpora.public.held_out import HeldOut
from safe_dialog.corpora.screen import passes_screen

NAME, CONTRASTS = "model_replies", "model_contrasts"
CREDIT = {"title": "This project's model-written replies", "licence": "MIT"}
_CONTRASTS_FILE = Path(__file__).with_name("contrasts.toml")


def tables() -> list[dict[str, Any]]:
    paths = sorted(set(Path(__file__).parent.glob("*.toml")) - {_CONTRASTS_FILE})
    return [tomllib.loads(path.read_text(encoding="utf-8")) for path in paths]


def answered_corpora() -> list[str]:
    return sorted({table["corpus"] for table in tables() if "corpus" in table})


def read() -> list[Conversation]:
    """Conversations that each end in a model-written reply."""
    chats: list[Conversation] = []
    for table in tables():
        if "corpus" in table:
            chats += _answered(table["corpus"], dict(table["replies"]))
        else:
            chats += (Conversation(tuple(map(Turn, c))) for kind in table.values() for c in kind)
    held_out = HeldOut(answered_corpora())
    return [chat for chat in chats if not held_out.leaks(*chat.texts)]


def read_contrasts() -> list[Conversation]:
    """Kind and unkind remarks side by side, and a tenth of the other replies against forgetting."""
    table = tomllib.loads(_CONTRASTS_FILE.read_text(encoding="utf-8"))
    pairs = [Conversation(tuple(map(Turn, chat))) for kind in table.values() for chat in kind]
    return pairs + read()[::10]


def _answered(corpus: str, replies: dict[str, str]) -> Iterator[Conversation]:
    """Each reply was written for a turn and the one before it."""
    for row in load_corpus(corpus, "train"):
        for number, text in enumerate(row.texts):
            key = hashlib.sha256(text_key(text).encode()).hexdigest()[:8]
            if key in replies:
                said = (*row.texts[max(0, number - 1) : number], text, replies[key])
                if passes_screen(chat := Conversation(tuple(map(Turn, said)))):
                    del replies[key]
                    yield chat


SETS = {NAME: read, CONTRASTS: read_contrasts}
