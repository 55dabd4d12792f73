"""The text, the clock and the table's rows."""

import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from safe_dialog import Guard
from safe_dialog.conversation import Conversation
from safe_dialog.corpora.public import load_corpus

COMMAND = str(Path(sys.executable).with_name("safe-dialog"))


class Row(NamedTuple):
    work: str
    baseline: float
    ours: float
    # How many times the baseline ours may take, where there is a target.
    most: float | None = None

    def line(self) -> str:
        times = (f"{s:.1f} s" if s >= 1 else f"{1000 * s:.1f} ms" for s in self[1:3])
        ratio, slower = f"{self.baseline / self.ours:.2f}", self.ours / self.baseline
        if self.most:
            met = "within" if slower <= self.most else "OVER"
            ratio += f": {slower:.2f} times as long, {met} the target of {self.most:g}"
        return f"| {self.work} | {' | '.join(times)} | {ratio} |"


@cache
def threads() -> list[Conversation]:
    rows = [row for split in ("train", "dev", "test") for row in load_corpus("toxichat", split)]
    return Random(0).sample(rows, len(rows))


@cache
def messages() -> list[str]:
    """All different, so that nothing is answered from memory."""
    texts = list(dict.fromkeys(turn.text for row in threads() for turn in row.all_turns))
    return Random(0).sample(texts, len(texts))


def timed(work: Callable[..., Any], *args: Any, **options: Any) -> float:
    start = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - start


def cpu_timed(work: Callable[..., Any], *args: Any) -> float:
    start = time.process_time()
    work(*args)
    return time.process_time() - start


def fresh_guard() -> Guard:
    guard = Guard()
    guard.score_many(messages()[-300:])
    for text in messages()[-320:-300]:
        guard.check(text)
    forget(guard)
    return guard


def forget(guard: Guard) -> None:
    guard.classifier.reader.forget()
    guard.classifier.reader.engine.forget()
