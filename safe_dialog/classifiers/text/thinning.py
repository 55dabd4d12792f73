"""Keep a text of symbols or gibberish from costing many times what prose of its length does."""

import re
from collections import Counter
from collections.abc import Callable, Sized

# Prose has a token for every four or five characters, and a row of one-letter words for every two.
CHARACTERS_A_TOKEN = 2
NEVER_THINNED = 512

_PIECE = re.compile(r"[a-z]+|\d+|[^\W\d_a-z]+|\S")


def allowance(written: str) -> int:
    """The most tokens that are read of a text."""
    return max(NEVER_THINNED, len(written) // CHARACTERS_A_TOKEN + 1)


def thinned(text: str, most_tokens: int, encode: Callable[[str], Sized]) -> str:
    """Leave out what is least like an English word, until the rest fits."""
    counts = Counter(_PIECE.findall(text))
    tokens = {piece: len(encode(piece)) for piece in counts}

    def worth(piece: str) -> tuple[bool, bool, float, int]:
        whole = (len(piece) + 1) / max(1, tokens[piece])
        return piece.isascii(), piece.isalpha(), whole, -counts[piece]

    excess, dropped = sum(tokens[piece] * n for piece, n in counts.items()) - most_tokens, set()
    for piece in sorted(counts, key=worth):
        if excess <= 0:
            break
        excess -= tokens[piece] * counts[piece]
        dropped.add(piece)
    return _PIECE.sub(lambda piece: " " if piece[0] in dropped else piece[0], text)
