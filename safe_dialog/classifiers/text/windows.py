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
# Version 2 learns from the very windows that it reads, so they can be long and need no such help.
LONG_WINDOW_TOKENS, SHORTEST_TAIL = 96, 48


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n+", text) if part.strip()]


def stretches(text: str, characters: int = 360) -> list[str]:
    """Overlapping parts that cover a text, for models that read only a short one."""
    if len(text) <= characters:
        return [text]
    thirds = textwrap.wrap(text, characters // 3) or [""]
    return [" ".join(thirds[n : n + 3]) for n in range(0, max(1, len(thirds) - 1), 2)]


class WindowTokenizer:
    def __init__(self, tokenizer: Tokenizer, version: int = 1) -> None:
        self.version = version
        tokenizer.no_truncation()
        tokenizer.no_padding()
        # A typed "[SEP]" or "</s>" is text.
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        probe = tokenizer.encode("a")
        first = probe.special_tokens_mask.index(0)
        self._opening, self._closing = tuple(probe.ids[:first]), tuple(probe.ids[first + 1 :])

    @classmethod
    def load(cls, path: Path, version: int = 1) -> "WindowTokenizer":
        return cls(Tokenizer.from_file(str(path)), version)

    def windows(self, text: str) -> list[Tokens]:
        whole = self._encode(text)
        if len(whole) <= WHOLE_TURN_TOKENS:
            pieces = [whole]
        elif self.version == 1:
            pieces = self._by_sentence(text, WINDOW_TOKENS)
        else:
            *pieces, tail = self._by_sentence(text, LONG_WINDOW_TOKENS)
            # The last few words, such as one item of a list, mean little without those before.
            pieces.append(tail if len(tail) >= SHORTEST_TAIL else self._ending(text))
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

    def _ending(self, text: str) -> list[int]:
        ending: list[int] = []
        for sentence in reversed(sentences(text)):
            if len(ending := self._encode(sentence) + ending) >= SHORTEST_TAIL:
                break
        return ending[-WHOLE_TURN_TOKENS:]

    def _by_sentence(self, text: str, size: int) -> list[list[int]]:
        pieces: list[list[int]] = []
        for ids in map(self._encode, sentences(text)):
            if pieces and len(pieces[-1]) + len(ids) <= size:
                pieces[-1] += ids
            else:
                starts = range(0, max(1, len(ids) - OVERLAP_TOKENS), size - OVERLAP_TOKENS)
                pieces += [ids[start : start + size] for start in starts]
        return pieces
