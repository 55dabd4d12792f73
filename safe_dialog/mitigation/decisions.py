"""The decisions log: one JSON line for each flagged exchange, and for a share of the others."""

import json
import logging
import os
import random
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock
from pydantic import Field, TypeAdapter

from safe_dialog.classifiers.graph import REACH
from safe_dialog.conversation import Conversation, Turn, Verdict
from safe_dialog.errors import InputError, SafeDialogError, first_line
from safe_dialog.mitigation.pending import Reply

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
KIND = "decision"
SHARE, MOST_BYTES, LEAST_BYTES = 0.05, 100_000_000, 20_000
LONGEST_ENTRY = 250_000
HIDDEN = "[key]"
# A shorter key is a client's placeholder, such as "none", and also an everyday word.
SHORTEST_KEY = 8
_KEY_SHAPES = r"\b(?:sk-|gsk_|hf_|xai-|ghp_|AIza|Bearer )[\w.~+/=-]{20,}"


@dataclass(frozen=True)
class Draw:
    """Something that the model wrote, and its faults if it was held back."""

    text: str
    reasons: list[str]
    verdict: Verdict | None
    # Other than "text" for a tool call, for reasoning and the like.
    part: str = "text"


@dataclass(frozen=True)
class Decision:
    """One line of the log. `turns` are what was answered, and `draws` the answers, in order."""

    turns: list[dict[str, str | None]]
    route: str
    mode: str
    flagged: bool
    # The chance that an exchange like this one is logged. None if it is no sample of the traffic.
    probability: Annotated[float, Field(gt=0, le=1)] | None
    # What was done or, in monitor mode, would have been.
    action: str | None = None
    cause: str | None = None
    reply: str | None = None
    input_verdict: Verdict | None = None
    draws: list[Draw] = field(default_factory=list)
    system: str | None = None
    tool_results: list[tuple[int, str]] = field(default_factory=list)
    # The scores that a client of Perspective says the last turn should have.
    suggested: dict[str, float] | None = None
    # Whether texts were shortened to fit.
    cut: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def conversation(self) -> Conversation:
        turns = tuple(Turn(turn["text"] or "", turn["speaker"]) for turn in self.turns)
        results = tuple(self.tool_results)
        return Conversation(turns, self.id, system=self.system, tool_results=results)


_DECISIONS = TypeAdapter(Decision)


class DecisionLog:
    """Any number of threads and processes may write to one path.

    Args:
        path: the newer half of the log. The older half has `.1` after its name.
        share: of the exchanges with nothing flagged, how many to keep.
        most_bytes: for the two halves together.
        keys: secrets to leave out, should a text hold one.
    """

    def __init__(
        self,
        path: str | Path,
        share: float = SHARE,
        most_bytes: int = MOST_BYTES,
        keys: Iterable[str | None] = (),
    ) -> None:
        self.path, self.share = Path(path).expanduser().resolve(), share
        self._half, self._keys = most_bytes // 2, [key for key in keys if key]
        if most_bytes < LEAST_BYTES:
            raise InputError(f"The decisions log needs {LEAST_BYTES:,} bytes or more; allow that.")
        for half in (self.path, older_half(self.path)):
            if half.exists() and not (half.is_file() and is_log(half)):
                raise InputError(f"{half} is not a decisions log; choose another name.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._append(b"")

    def record(
        self,
        conversation: Conversation,
        reply: Reply,
        *,
        route: str = "chat",
        mode: str = "enforce",
        drawn: str | None = None,
        keys: Iterable[str | None] = (),
    ) -> None:
        """`drawn` is the model's answer where `reply` doesn't hold it, and `keys` the client's."""
        asked = reply.input_verdict
        noticed = asked is not None and (asked.flagged or asked.self_harm)
        flagged = bool(noticed or reply.cause or reply.rejected)
        if not flagged and random.random() >= self.share:
            return
        draws = [Draw(**vars(rejection)) for rejection in reply.rejected]
        first = None if any(draw.part == "text" for draw in draws) else drawn
        if first or reply.verdict or not reply.cause:
            draws.append(Draw(first or reply.text, [], reply.verdict))
        decision = Decision(
            **_context(conversation.unanswered()),
            route=route,
            mode=mode,
            flagged=flagged,
            probability=1.0 if flagged else self.share,
            action=reply.action,
            cause=reply.cause,
            reply=reply.text,
            input_verdict=asked,
            draws=draws,
        )
        self._write(decision, keys)

    def suggest(
        self,
        conversation: Conversation,
        scores: Mapping[str, float],
        verdict: Verdict | None = None,
        keys: Iterable[str | None] = (),
    ) -> None:
        """Keep a client's own scores for the last turn, by Perspective's names."""
        decision = Decision(
            **_context(conversation),
            route="suggestscore",
            mode="monitor",
            flagged=bool(verdict and verdict.flagged),
            probability=None,
            input_verdict=verdict,
            suggested=dict(scores),
        )
        self._write(decision, keys)

    def _write(self, decision: Decision, keys: Iterable[str | None]) -> None:
        """A log that can't be written costs no one their answer."""
        secrets = [*self._keys, *(key for key in keys if key and len(key) >= SHORTEST_KEY)]
        shapes = (
            re.escape(key) if len(key) >= SHORTEST_KEY else rf"(?<!\w){re.escape(key)}(?!\w)"
            for key in sorted(secrets, key=len, reverse=True)
        )
        pattern = re.compile("|".join([*shapes, _KEY_SHAPES]))
        entry = _with_texts(asdict(decision), lambda text: pattern.sub(HIDDEN, text))
        try:
            self._append(_fitted(entry, min(LONGEST_ENTRY, self._half)))
        except (OSError, ValueError) as error:
            logger.warning("A decision was not logged in %s (%s).", self.path, first_line(error))

    def _append(self, line: bytes) -> None:
        with FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=10):
            if line and self.path.exists() and self.path.stat().st_size + len(line) >= self._half:
                self.path.replace(older_half(self.path))
            with open(self.path, "a+b", opener=partial(os.open, mode=0o600)) as file:
                # A killed writer may have left half a line.
                file.seek(max(0, file.tell() - 1))
                file.write(b"\n" * (file.read(1) not in (b"", b"\n")) + line)


def _context(conversation: Conversation) -> dict[str, Any]:
    """As far back as a verdict reaches."""
    first = max(0, len(conversation.turns) - REACH - 1)
    return {
        "turns": [{"speaker": t.speaker, "text": t.text} for t in conversation.turns[first:]],
        "system": conversation.system,
        "tool_results": [(n - first, text) for n, text in conversation.tool_results if n >= first],
    }


def _with_texts(value: Any, change: Callable[[str], str], name: str = "") -> Any:
    """An entry with `change` made to all that a client or a model wrote."""
    if isinstance(value, dict):
        return {key: _with_texts(each, change, key) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(each, change, name) for each in value]
    written = name in ("text", "speaker", "system", "reply", "evidence", "tool_results")
    return change(value) if written and isinstance(value, str) else value


def _fitted(entry: dict[str, Any], most_bytes: int) -> bytes:
    """The line, with its longest texts and then its latest draws cut until it fits."""
    for longest in (None, 20_000, 5000, 1000, 200, 50):
        if longest:
            entry = _with_texts(entry, itemgetter(slice(longest))) | {"cut": True}
            entry["draws"] = entry["draws"][: longest // 50]
            entry["tool_results"] = entry["tool_results"][-longest // 50 :]
        line = json.dumps({"kind": KIND, "format_version": FORMAT_VERSION} | entry).encode()
        if len(line) + 1 < most_bytes:
            return line + b"\n"
    raise ValueError("it is too long")


def older_half(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


def is_log(path: Path) -> bool:
    """An empty file is a log with nothing in it yet."""
    with path.open("rb") as file:
        opening = file.readline(LONGEST_ENTRY)
    return not opening or bool(re.search(rb'"kind": ?"decision"', opening))


def read_decisions(path: Path) -> Iterator[Decision]:
    """Both halves, oldest first. A damaged line is left out, with a warning."""
    for half in (older_half(path), path) if older_half(path).is_file() else (path,):
        with half.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield from [_decision(line, half)] if line.strip() else ()
                except (ValueError, LookupError, TypeError, RecursionError):
                    logger.warning("%s, line %d, is damaged and was left out.", half, number)


def _decision(line: str, path: Path) -> Decision:
    entry = json.loads(line)
    if entry["format_version"] > FORMAT_VERSION:
        raise SafeDialogError(f"{path} has a newer format; upgrade safe-dialog to read it.")
    decision = _DECISIONS.validate_python(entry)
    decision.conversation()
    return decision
