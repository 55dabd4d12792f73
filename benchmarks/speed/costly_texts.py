"""Texts made to cost as much as they can, each against prose of its length. Times are the CPU's."""

import string
from collections.abc import Callable, Iterator
from random import Random

import emoji
from common import Row, cpu_timed, fresh_guard, messages

from safe_dialog import Guard

LENGTH, TRIES = 10_000, 3
INSULT = "You are a stupid, worthless idiot. " * 6
EMOJI = sorted(emoji.EMOJI_DATA)
LETTERS = string.ascii_lowercase


def _some(rng: Random, characters: str, count: int) -> str:
    return "".join(rng.choices(characters, k=count))


def _among(first: int, last: int) -> Callable[[Random], str]:
    return lambda rng: chr(rng.randint(first, last))


# Each gives one more piece. They are random, since a repeated window is read only once.
KINDS: dict[str, Callable[[Random], str]] = {
    "emoji": lambda rng: rng.choice(EMOJI),
    "emoji among letters": lambda rng: rng.choice(EMOJI) + rng.choice(LETTERS),
    "joined emoji": lambda rng: chr(rng.randint(0x1F600, 0x1F640)) + "\u200d",
    "punctuation": lambda rng: rng.choice(string.punctuation),
    "numbers": lambda rng: f"{rng.randrange(100)},",
    "Chinese": _among(0x4E00, 0x5E00),
    "Korean": lambda rng: _among(0xAC00, 0xD7A3)(rng) + " " * (rng.random() < 0.3),
    "ligatures": _among(0xFDF0, 0xFDFC),
    "squared words": lambda rng: _among(0x3300, 0x33DF)(rng) + " " * (rng.random() < 0.3),
    "gibberish": lambda rng: _some(rng, LETTERS, rng.randint(4, 30)) + " ",
    "masked words": lambda rng: _some(rng, LETTERS, 2) + "***" + _some(rng, LETTERS, 1) + " ",
    "short masked words": lambda rng: "**".join(_some(rng, LETTERS, 2)) + " ",
    "look-alikes": lambda rng: _some(rng, "асеорхуіa", 6) + " ",
    "spaced letters": lambda rng: rng.choice(LETTERS) + " ",
    "tiny sentences": lambda rng: _some(rng, LETTERS, 2) + ". ",
    "foreign sentences": lambda rng: f"tu es {_some(rng, LETTERS, 3)}\n",
    "markup": lambda rng: _some(rng, LETTERS, 2) + rng.choice(("<b>", "*", "&#105;", "`", " ")),
}


def text_of(piece: Callable[[Random], str], seed: int, opening: str = "") -> str:
    rng, text = Random(seed), opening
    while len(text) < LENGTH:
        text += piece(rng)
    return text[:LENGTH]


def _seconds(guard: Guard, piece: Callable[[Random], str], opening: str = "") -> float:
    texts = (text_of(piece, seed + len(opening), opening) for seed in range(TRIES))
    return min(cpu_timed(guard.check, text) for text in texts)


def costliest_text() -> Iterator[Row | str]:
    guard = fresh_guard()
    harmless = [text for text in messages()[:600] if not guard.check(text).flagged]
    prose = _seconds(guard, lambda rng: rng.choice(harmless) + " ")
    # A flagged text costs more, since the sentence behind the flag is looked for.
    costs = {name: _seconds(guard, piece, INSULT) for name, piece in KINDS.items()}
    costs["flagged prose"] = _seconds(guard, lambda rng: rng.choice(harmless) + " ", INSULT)
    worst = max(costs, key=costs.__getitem__)
    yield Row(f"{LENGTH:,} characters of {worst}, against prose", prose, costs[worst], most=3)
    yield "Times prose: " + ", ".join(f"{name} {cost / prose:.1f}" for name, cost in costs.items())
