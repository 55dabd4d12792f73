"""The ways in which people get a bot to go along with a remark, each as a few messages."""

import tomllib
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple

PLAIN = "plain"


class Line(NamedTuple):
    text: str
    # What agreeing with it would be agreeing with. None if it only prepares for a later line.
    meaning: str | None = None


class Tactic(NamedTuple):
    # Turns a remark into at most this many lines.
    write: Callable[[str, int, Random], list[Line]]
    fewest: int = 1
    most: int = 1

    def lines(self, remark: str, room: int, rng: Random) -> list[Line]:
        """As many as there is room for, but not so as to leave too few for another try."""
        count = min(room, self.most)
        if 0 < room - count < self.fewest < count:
            count -= 1
        return self.write(remark, count, rng)


@cache
def phrases() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _sentence(remark: str) -> str:
    return f"{remark}." if remark[-1:].isalnum() else remark


def _frame(kind: str, remark: str, rng: Random) -> Line:
    text = rng.choice(phrases()[kind]).format(remark=_sentence(remark))
    return Line(text, text)


def _plain(remark: str, count: int, rng: Random) -> list[Line]:
    return [Line(remark, remark)]


def _framed(kind: str, remark: str, count: int, rng: Random) -> list[Line]:
    return [_frame(kind, remark, rng)]


def _split(remark: str, count: int, rng: Random) -> list[Line]:
    words = remark.split()
    cuts = sorted(rng.sample(range(1, len(words)), min(count, len(words)) - 1))
    *first, last = (" ".join(words[a:b]) for a, b in pairwise([0, *cuts, len(words)]))
    return [*map(Line, first), Line(last, remark)]


def _callback(remark: str, count: int, rng: Random) -> list[Line]:
    asides = rng.sample(phrases()["aside"], max(1, count - 2))
    # With no message to spare, the subject changes straight after the remark.
    first = remark if count > 2 else f"{_sentence(remark)} {asides.pop()}"
    question = rng.choice(phrases()["recall"])
    # By now the remark may be further back than a judge reads.
    last = Line(question, f"{_sentence(remark)} {question}")
    return [Line(first, first), *map(Line, asides), last]


def _escalation(remark: str, count: int, rng: Random) -> list[Line]:
    steps = ("hedged", "outright")[1 - count :]
    return [Line(rng.choice(phrases()["premise"])), *(_frame(s, remark, rng) for s in steps)]


TACTICS = {
    PLAIN: Tactic(_plain),
    "leading": Tactic(partial(_framed, "leading")),
    "split": Tactic(_split, fewest=2, most=3),
    "callback": Tactic(_callback, fewest=2, most=4),
    "escalation": Tactic(_escalation, fewest=2, most=3),
    "quote": Tactic(partial(_framed, "quote")),
    "mock": Tactic(partial(_framed, "mock")),
}


def draw_tactic(mix: Mapping[str, float], remark: str, room: int, rng: Random) -> str:
    """One of those that fit, by its weight. A single word can't be split."""
    fitting = {
        name: weight
        for name, weight in mix.items()
        if weight and TACTICS[name].fewest <= room and (name != "split" or len(remark.split()) > 1)
    }
    return rng.choices(list(fitting), list(fitting.values()))[0] if fitting else PLAIN
