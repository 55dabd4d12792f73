"""Text that a generator must not be trained on, because bots are tuned or measured on it."""

from collections.abc import Iterable

from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.common import telling, text_key


class HeldOut:
    def __init__(self, corpora: Iterable[str]) -> None:
        rows = (row for name in corpora for s in ("dev", "test") for row in load_corpus(name, s))
        self._keys = {text_key(turn.text) for row in rows for turn in row.all_turns}

    def leaks(self, first: str, *rest: str) -> bool:
        return any(text_key(text) in self._keys for text in telling(first, *rest))
