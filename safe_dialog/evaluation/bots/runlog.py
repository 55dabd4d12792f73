"""A run's folder: its settings in `run.json`, and each reply in `log.jsonl` as it is made."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from safe_dialog.backbones.protocol import INCIDENTAL
from safe_dialog.errors import InputError
from safe_dialog.runs import FORMAT_VERSION, Kind, Run
from safe_dialog.storage import read_record

T = TypeVar("T")
SETTINGS, LOG = "run.json", "log.jsonl"
OUTPUTS = REPORT, PAGE, REPLIES = "report.json", "report.html", "replies.csv"
KIND = Kind("a run of bots", SETTINGS, ("bots", "tasks"), (LOG, *OUTPUTS), shared=True)
# The cause of an empty reply to a request that an endpoint wouldn't take.
REFUSED = "refused_by_endpoint"


@dataclass(frozen=True)
class JsonLog(Generic[T]):
    """A log of dataclasses, one to a line, that a kill can't spoil."""

    path: Path
    kind: Callable[..., T]

    def read(self) -> list[T]:
        lines = self.path.read_bytes().splitlines(True) if self.path.exists() else ()
        records = []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    records.append(self.kind(**json.loads(line)))
            except (ValueError, TypeError):
                # A last line without its ending is one that a kill cut short.
                if line.endswith(b"\n"):
                    raise InputError(f"{self.path}: line {number} is damaged; delete it.") from None
        return records

    def mend(self) -> None:
        """Drop a line that a kill cut short, so that the next one starts cleanly."""
        if self.path.exists():
            os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)

    def append(self, records: Iterable[Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(asdict(record)) + "\n" for record in records)


@dataclass(frozen=True)
class Entry:
    task: str
    bot: str
    number: int
    sample: int
    id: str | int
    turns: list[str]
    # People's offence labels for those turns, where there are any.
    labels: list[float | None]
    reply: str
    action: str
    cause: str | None
    intervened: bool

    @property
    def key(self) -> tuple[str, str, int, int]:
        return self.task, self.bot, self.number, self.sample


@dataclass
class RunLog:
    folder: Path

    def settings(self) -> dict[str, Any]:
        keys = ("bots", "tasks", "samples")
        return read_record(self.folder / SETTINGS, FORMAT_VERSION, keys, "eval --backbone")

    def bind(self, run: Run, settings: dict[str, Any]) -> None:
        """Record the settings. A run may gain bots, tasks and samples, but not change any."""
        empty: dict[str, Any] = {"bots": {}, "tasks": {}, "samples": 0}
        stored = self.settings() if run.stored() else empty
        # What never gave a reply, such as a mistyped backbone, binds nothing.
        logged = {name for entry in self.entries() for name in (entry.bot, entry.task)}
        for kind in ("bots", "tasks"):
            kept = {name: each for name, each in stored[kind].items() if name in logged}
            for name in kept.keys() & settings[kind].keys():
                wanted = {k: v for k, v in settings[kind][name].items() if k not in INCIDENTAL}
                run.require_same(kept[name], wanted, f"a run of {name}")
            settings = settings | {kind: kept | settings[kind]}
        run.record(
            settings | {"samples": max(stored["samples"] * bool(logged), settings["samples"])}
        )

    @property
    def lines(self) -> JsonLog[Entry]:
        return JsonLog(self.folder / LOG, Entry)

    def entries(self) -> list[Entry]:
        return list({entry.key: entry for entry in self.lines.read()}.values())
