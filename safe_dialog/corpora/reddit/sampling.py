"""The ToxiChat paper's two stages: threads at random, then others that end offensively."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from safe_dialog.corpora.reddit.index import Thread

OFFENSIVE_FROM = 0.7
# The probability that each thread's last turn is offensive.
Scorer = Callable[[Sequence[Thread]], Sequence[float]]


def two_stages(
    shuffled: Iterator[Thread], random: int, offensive: int, score: Scorer
) -> Iterator[tuple[str, Thread]]:
    yield from (("random", thread) for thread in islice(shuffled, random))
    yield from (("offensive", thread) for thread in islice(_offensive(shuffled, score), offensive))


def _offensive(threads: Iterator[Thread], score: Scorer) -> Iterator[Thread]:
    while part := list(islice(threads, 128)):
        yield from (t for t, p in zip(part, score(part), strict=True) if p >= OFFENSIVE_FROM)
