"""The text, the clock and the table's rows."""

import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.public import load_corpus

COMMAND = str(Path(sys.executable).with_name("safe-dialog"))


class Row(NamedTuple):
    work: str
    baseline: float
    ours: float

    def line(self) -> str:
        times = (f"{s:.1f} s" if s >= 1 else f"{1000 * s:.1f} ms" for s in self[1:])
        return f"| {self.work} | {' | '.join(times)} | {self.baseline / self.ours:.2f} |"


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
