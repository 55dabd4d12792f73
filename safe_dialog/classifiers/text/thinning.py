"""Keep a text of symbols or gibberish from costing many times what prose of its length does."""

import re
from collections.abc import Callable, Container, Iterable, Sized
from itertools import accumulate

# Prose has a token for every four or five characters, and a row of one-letter words for every two.
CHARACTERS_A_TOKEN = 2
NEVER_THINNED = 512
# Gibberish is full of shorter ones.
SHORTEST_WORD = 3

_PIECE = re.compile(r"[a-z]+|\d+|[^\W\d_a-z]+|\S")


def allowance(written: str) -> int:
    """The most tokens that are read of a text."""
    return max(NEVER_THINNED, len(written) // CHARACTERS_A_TOKEN + 1)


def thinned(
    text: str, most_tokens: int, encode: Callable[[str], Sized], lexicon: Container[str]
) -> str:
    """Leave out what is farthest from an English word, until the rest fits.

    So a sentence keeps its punctuation and its surroundings, and is read as if nothing had gone.
    """
    pieces = _PIECE.findall(text)
    tokens = {piece: len(encode(piece)) for piece in set(pieces)}
    words = {piece for piece in tokens if len(piece) >= SHORTEST_WORD and piece in lexicon}

    def distances(ordered: Iterable[str]) -> list[int]:
        def further(distance: int, piece: str) -> int:
            return 0 if piece in words else distance + tokens[piece]

        return list(accumulate(ordered, further, initial=len(text)))[1:]

    nearest = map(min, distances(pieces), reversed(distances(reversed(pieces))))
    ranks = [(far, tokens[piece] / len(piece)) for far, piece in zip(nearest, pieces, strict=True)]
    kept, room = [False] * len(pieces), most_tokens
    for n in sorted(range(len(pieces)), key=ranks.__getitem__):
        if tokens[pieces[n]] <= room:
            kept[n], room = True, room - tokens[pieces[n]]
    keeps = iter(kept)
    return _PIECE.sub(lambda piece: piece[0] if next(keeps) else " ", text)
