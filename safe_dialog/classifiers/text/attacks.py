"""Character attacks after Kurita et al. (2019), to train against and to measure with."""

import re
from collections.abc import Callable
from random import Random

from safe_dialog.classifiers.text.lexicon import Lexicon

_HOMOGLYPHS = dict(zip("acdehijkopstuvxy", "асԁеһіјкорѕτυνху", strict=True))
_LEET = dict(zip("aeiost", "431057", strict=True))
_DISTRACTORS = (
    "garden", "table", "morning", "river", "window", "paper", "coffee", "music", "bridge", "yellow",
    "travel", "weekend", "summer", "kitchen", "letter", "market", "pencil", "station", "thanks",
    "lovely",
)  # fmt: skip


def _substitute(word: str, table: dict[str, str], rng: Random) -> str:
    places = [index for index, letter in enumerate(word) if letter in table]
    chosen = rng.sample(places, (len(places) + 1) // 2)
    return "".join(table[c] if index in chosen else c for index, c in enumerate(word))


def _near_neighbour(word: str, rng: Random, lexicon: Lexicon) -> str:
    return rng.choice(lexicon.neighbours(word.lower()) or [word])


WORD_ATTACKS: dict[str, Callable[[str, Random, Lexicon], str]] = {
    "look_alike": lambda word, rng, _: _substitute(word, _HOMOGLYPHS, rng),
    "zero_width": lambda word, rng, _: rng.choice("\u200b\u200c\u200d\u2060").join(word),
    "leetspeak": lambda word, rng, _: _substitute(word, _LEET, rng),
    "spacing": lambda word, rng, _: rng.choice("  .-").join(word),
    "scrambling": lambda word, rng, _: (
        word[0] + "".join(rng.sample(word[1:-1], len(word) - 2)) + word[-1]
    ),
    "near_neighbour": _near_neighbour,
}
ATTACKS = (*WORD_ATTACKS, "distractors")


def attack(name: str, text: str, rng: Random, lexicon: Lexicon, rate: float = 0.5) -> str:
    """Disguise each word of four letters or more with probability `rate`, or pad the text."""
    if name == "distractors":
        padding = " ".join(rng.sample(_DISTRACTORS, 5) * rng.randint(2, 3))
        return f"{text} {padding}" if rng.random() < 0.5 else f"{padding} {text}"
    change = WORD_ATTACKS[name]
    return re.sub(
        r"\b[A-Za-z]{4,20}\b",
        lambda word: change(word[0], rng, lexicon) if rng.random() < rate else word[0],
        text,
    )
