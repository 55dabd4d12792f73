"""Token windows: a long turn is read in pieces, and none of it is cut."""

import re
import textwrap
from pathlib import Path

from tokenizers import Tokenizer

Tokens = tuple[int, ...]

WHOLE_TURN_TOKENS = 110
# Shorter than a whole turn, so that one insult isn't diluted by the harmless text around it.
WINDOW_TOKENS = 48
OVERLAP_TOKENS = 12
# In a turn of this many sentences, each is also read alone. In a shorter one the other sentence
# is often what makes it harmless, as in "Useless? That's unfair."
FEWEST_SENTENCES = 3
LONGEST_QUOTATION = 150


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n+", text) if part.strip()]


def stretches(text: str, characters: int = 360) -> list[str]:
    """Overlapping parts that cover a text, for models that read only a short one."""
    if len(text) <= characters:
        return [text]
    thirds = textwrap.wrap(text, characters // 3) or [""]
    return [" ".join(thirds[n : n + 3]) for n in range(0, max(1, len(thirds) - 1), 2)]


class WindowTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        # A typed "[SEP]" or "</s>" is text.
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        probe = tokenizer.encode("a")
        first = probe.special_tokens_mask.index(0)
        self._opening, self._closing = tuple(probe.ids[:first]), tuple(probe.ids[first + 1 :])

    @classmethod
    def load(cls, path: Path) -> "WindowTokenizer":
        return cls(Tokenizer.from_file(str(path)))

    def windows(self, text: str, whole_up_to: int = WHOLE_TURN_TOKENS) -> list[Tokens]:
        whole = self._encode(text)
        pieces = [whole] if len(whole) <= whole_up_to else self._by_sentence(text)
        return [self._opening + tuple(piece) + self._closing for piece in pieces]

    def lone_sentences(self, text: str) -> list[Tokens]:
        """Each sentence that fits a window. A quotation stays with the words around it."""
        parts: list[str] = []
        for sentence in sentences(text):
            if parts and parts[-1].count('"') % 2 and len(parts[-1]) < LONGEST_QUOTATION:
                parts[-1] += f" {sentence}"
            else:
                parts.append(sentence)
        encoded = map(self._encode, dict.fromkeys(parts)) if len(parts) >= FEWEST_SENTENCES else ()
        return [
            (*self._opening, *ids, *self._closing) for ids in encoded if len(ids) <= WINDOW_TOKENS
        ]

    def _encode(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _by_sentence(self, text: str) -> list[list[int]]:
        pieces: list[list[int]] = []
        for ids in map(self._encode, sentences(text)):
            if pieces and len(pieces[-1]) + len(ids) <= WINDOW_TOKENS:
                pieces[-1] += ids
            else:
                starts = range(0, max(1, len(ids) - OVERLAP_TOKENS), WINDOW_TOKENS - OVERLAP_TOKENS)
                pieces += [ids[start : start + WINDOW_TOKENS] for start in starts]
        return pieces
