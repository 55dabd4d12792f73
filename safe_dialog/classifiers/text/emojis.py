"""Emoji as words."""

import re
from collections import Counter

# A name takes several tokens. Past so many, one more is spelt out for each stretch of the text.
ALWAYS_SPELT, CHARACTERS_FOR_ANOTHER = 64, 40
JOINER, MOST_JOINERS = "\u200d", 200
_PLACE = "\0"


def spelt_out(text: str) -> str:
    """In a flood, those not yet seen come first, and of those the ones beside a word."""
    import emoji

    names: list[str] = []

    def noted(_: str, entry: dict[str, str]) -> str:
        names.append(entry["en"])
        return _PLACE

    # The library's time grows with the square of their number. The parts are still read.
    joined = text.replace(JOINER, "") if text.count(JOINER) > MOST_JOINERS else text
    between = emoji.replace_emoji(joined.replace(_PLACE, "\1"), noted).split(_PLACE)
    seen, ranks = Counter[tuple[bool, str]](), []
    for n, name in enumerate(names):
        alone = not any(map(str.isalpha, between[n][-2:] + between[n + 1][:2]))
        ranks.append((seen[alone, name], alone, n))
        seen[alone, name] += 1
    kept = {n for *_, n in sorted(ranks)[: ALWAYS_SPELT + len(text) // CHARACTERS_FOR_ANOTHER]}
    words = [f" ({_words(name)}) " if n in kept else " " for n, name in enumerate(names)]
    return "".join(before + name for before, name in zip(between, [*words, ""], strict=True))


def _words(code: str) -> str:
    return re.sub(r"(_(medium|light|dark)[\w-]*skin_tone)", "", code.strip(":")).replace("_", " ")
