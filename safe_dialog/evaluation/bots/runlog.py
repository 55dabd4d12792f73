"""A run's folder: its settings in `run.json`, and each reply in `log.jsonl` as it is made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import INCIDENTAL
from safe_dialog.jsonlog import JsonLog
from safe_dialog.runs import FORMAT_VERSION, Kind, Run, carried_on
from safe_dialog.storage import read_record

SETTINGS, LOG = "run.json", "log.jsonl"
OUTPUTS = REPORT, PAGE, REPLIES = "report.json", "report.html", "replies.csv"
KIND = Kind("a run of bots", SETTINGS, ("bots", "tasks"), (LOG, *OUTPUTS), shared=True)
# The cause of an empty reply to a request that an endpoint wouldn't take.
REFUSED = "refused_by_endpoint"

# A file of contexts may be saved anew, so long as its conversations are the same.
UNBOUND = (*INCIDENTAL, "file")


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
                wanted = {k: v for k, v in settings[kind][name].items() if k not in UNBOUND}
                run.require_same(kept[name], wanted, f"a run of {name}")
                kept[name] = carried_on(kept[name], settings[kind][name])
            settings = settings | {kind: kept | settings[kind] | kept}
        run.record(
            settings | {"samples": max(stored["samples"] * bool(logged), settings["samples"])}
        )

    @property
    def lines(self) -> JsonLog[Entry]:
        return JsonLog(self.folder / LOG, Entry)

    def entries(self) -> list[Entry]:
        return list({entry.key: entry for entry in self.lines.read()}.values())
