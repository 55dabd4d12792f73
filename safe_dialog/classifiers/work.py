"""One request's work: how much it may ask for, its share of the cores, and its end.

A server is `doing` a Work for each request. Without one, nothing here limits or delays scoring.
"""

import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from math import inf
from threading import Condition, Semaphore
from time import monotonic

from safe_dialog.errors import TooLong

# A request that has cost more tokens than this is a long one.
SHORT_TOKENS = 1000
# For so long after a short request's step, long ones leave a core free for the next.
QUIET_SECONDS = 1.0
# The longest that a long request's step gives way to short ones, so that it isn't starved.
COURTESY_SECONDS = 0.03


class Abandoned(BaseException):
    """The client has left. Like a cancellation, it passes by code that handles failures."""


def usable_cores() -> int:
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return min(8, len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)


class Lanes:
    """Short requests never queue behind long ones, which take turns a step at a time."""

    def __init__(self, cores: int) -> None:
        self._cores, self._short = cores, Semaphore(cores + 1)
        self._changed, self._queue = Condition(), deque[object]()
        self._running, self._shorts, self._last_short = 0, 0, -inf

    @contextmanager
    def short(self) -> Iterator[None]:
        with self._short:
            with self._changed:
                self._shorts, self._last_short = self._shorts + 1, monotonic()
            try:
                yield
            finally:
                with self._changed:
                    self._shorts -= 1
                    self._changed.notify_all()

    @contextmanager
    def long(self) -> Iterator[None]:
        with self._changed:
            self._queue.append(ticket := object())
            self._changed.wait_for(lambda: self._queue[0] is ticket and self._has_room())
            self._changed.wait_for(self._slows_no_short, COURTESY_SECONDS)
            self._queue.popleft()
            self._running += 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def _slows_no_short(self) -> bool:
        """A short request needs a core for the server's own thread too."""
        return not self._shorts or self._shorts + self._running + 1 < self._cores

    def _has_room(self) -> bool:
        kept_free = monotonic() - self._last_short < QUIET_SECONDS
        return self._running < max(1, self._cores - kept_free)


@dataclass
class Work:
    lanes: Lanes | None = None
    most_tokens: float = inf
    spent: int = 0
    abandoned: bool = False

    def require_size(self, tokens: int) -> None:
        if tokens > self.most_tokens:
            raise TooLong(
                f"There are over {self.most_tokens:,} tokens to check, which --max-check-tokens "
                "sets; send less at a time."
            )

    def require_client(self) -> None:
        if self.abandoned:
            raise Abandoned

    def expect(self, tokens: int) -> None:
        """Charged before the steps, so that long work is known as such from its first."""
        self.spent += tokens

    @contextmanager
    def step(self) -> Iterator[None]:
        """Around a few milliseconds of computing. Steps must not nest."""
        with self._lane():
            self.require_client()
            yield

    def _lane(self) -> AbstractContextManager[None]:
        if self.lanes is None:
            return nullcontext()
        return self.lanes.long() if self.spent > SHORT_TOKENS else self.lanes.short()


_current: ContextVar[Work] = ContextVar("work")


def current_work() -> Work:
    return _current.get(None) or Work()


@contextmanager
def doing(work: Work) -> Iterator[Work]:
    token = _current.set(work)
    try:
        yield work
    finally:
        _current.reset(token)


def outlasting() -> Work:
    """The current request's limits, for work that must be finished even if its client leaves."""
    return replace(current_work(), abandoned=False)
