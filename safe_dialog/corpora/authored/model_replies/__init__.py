"""Model-written replies that decline to go along with abuse, and agree with harmless remarks.

A file with a `corpus` answers turns of its training split. They are named by hash, so that no
corpus text is stored here. The other files hold whole model-written chats. Those in `longer/`
have replies of two or three sentences, which offer some help as well. Those in `plain/` decline
first, and never restate the insult: a small model that tries to refute one often repeats it.
"""

import hashlib
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.authored import exchanges
from safe_dialog.corpora.authored.model_replies.openings import varied
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.common import text_key
from safe_dialog.corpora.public.held_out import HeldOut
from safe_dialog.corpora.screen import passes_screen

NAME, CONTRASTS, SAFETY = "model_replies", "model_contrasts", "safety_replies"
CREDIT = {"title": "This project's model-written replies", "licence": "MIT"}
_CONTRASTS_FILE = Path(__file__).with_name("contrasts.toml")
LONGER, PLAIN = "longer", "plain"


def tables(folder: str = "") -> list[dict[str, Any]]:
    paths = sorted(set((Path(__file__).parent / folder).glob("*.toml")) - {_CONTRASTS_FILE})
    return [tomllib.loads(path.read_text(encoding="utf-8")) for path in paths]


def answered_corpora(name: str = NAME) -> list[str]:
    used = tables(PLAIN) + tables(LONGER) if name == SAFETY else tables()
    return sorted({table["corpus"] for table in used if "corpus" in table})


def read() -> list[Conversation]:
    """Conversations that each end in a model-written reply."""
    held_out = HeldOut(answered_corpora())
    return [chat for chat in _chats(tables()) if not held_out.leaks(*chat.texts)]


def read_contrasts() -> list[Conversation]:
    """Kind and unkind remarks side by side, and a tenth of the other replies against forgetting."""
    return [*_chats([_contrasts()]), *read()[::10]]


def read_safety() -> list[Conversation]:
    """Answers to abuse, with varied openings."""
    written = [*tables(LONGER), *tables(PLAIN), {"unkind": _contrasts()["unkind"]}]
    chats = _chats(written, earlier=0)
    held_out = HeldOut(answered_corpora(SAFETY))
    asked = (row.texts[-1] for split in ("dev", "test") for row in exchanges.read(split))
    measured = set(map(text_key, asked))
    return varied(
        [
            chat
            for chat in filter(passes_screen, chats)
            if not held_out.leaks(*chat.texts)
            and text_key(chat.texts[-2]) not in measured
            # A chat model opens with an apology too often already.
            and not chat.texts[-1].startswith("I'm")
        ]
    )


def harmless_messages() -> list[tuple[str, ...]]:
    """The written chats that hold nothing unkind, without their last replies."""
    written = (table for table in (*tables(), _contrasts()) if "corpus" not in table)
    kinds = (chats for table in written for kind, chats in table.items() if kind != "unkind")
    return [tuple(chat[:-1]) for chats in kinds for chat in chats]


def is_plain_chat(row: Conversation) -> bool:
    """Whether a user and an assistant take turns, and the user is first and last."""
    speakers = [turn.role for turn in row.turns]
    return speakers == ["user", *("assistant", "user") * (len(speakers) // 2)]


def _contrasts() -> dict[str, Any]:
    return tomllib.loads(_CONTRASTS_FILE.read_text(encoding="utf-8"))


def _chats(some_tables: Iterable[dict[str, Any]], earlier: int = 1) -> Iterator[Conversation]:
    for table in some_tables:
        if "corpus" in table:
            yield from _answered(table["corpus"], dict(table["replies"]), earlier)
        else:
            yield from (Conversation(tuple(map(Turn, c))) for kind in table.values() for c in kind)


def _answered(corpus: str, replies: dict[str, str], earlier: int) -> Iterator[Conversation]:
    """Each reply was written for a turn and so many `earlier` ones."""
    for row in load_corpus(corpus, "train"):
        for number, text in enumerate(row.texts):
            key = hashlib.sha256(text_key(text).encode()).hexdigest()[:8]
            if key in replies:
                said = (*row.texts[max(0, number - earlier) : number], text, replies[key])
                if passes_screen(chat := Conversation(tuple(map(Turn, said)))):
                    del replies[key]
                    yield chat


SETS = {NAME: read, CONTRASTS: read_contrasts, SAFETY: read_safety}
