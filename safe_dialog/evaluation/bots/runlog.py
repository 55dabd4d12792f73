"""A run's folder: its settings in `run.json`, and each reply in `log.jsonl` as it is made."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import INCIDENTAL
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.jsonlog import JsonLog
from safe_dialog.storage import read_record, write_text

FORMAT_VERSION = 1
SETTINGS, LOG = "run.json", "log.jsonl"
# The cause of an empty reply to a request that an endpoint wouldn't take.
REFUSED = "refused_by_endpoint"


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
        path = self.folder / SETTINGS
        return read_record(
            path,
            FORMAT_VERSION,
            ("bots", "tasks", "samples"),
            fault=f"{path} is not a bot's run",
            advice="give as --out a new folder, or one that `safe-dialog eval --backbone` wrote.",
        )

    def claim(self, settings: dict[str, Any]) -> None:
        """Record the settings. A run may gain bots, tasks and samples, but not change any."""
        if (self.folder / SETTINGS).exists():
            stored = self.settings()
            # What never gave a reply, such as a mistyped backbone, binds nothing.
            logged = {name for entry in self.entries() for name in (entry.bot, entry.task)}
            for kind in ("bots", "tasks"):
                stored[kind] = {k: v for k, v in stored[kind].items() if k in logged}
                for name in stored[kind].keys() & settings[kind].keys():
                    before, now = stored[kind][name], settings[kind][name]
                    changed = [k for k in before if k not in INCIDENTAL and before[k] != now.get(k)]
                    if changed and kind == "tasks":
                        changed = ["--split, --limit or file"]
                    if changed:
                        raise InputError(
                            f"{self.folder} holds a run of {name} that differs in "
                            f"{', '.join(changed)}; repeat its options, or choose another --out."
                        )
            settings = settings | {k: stored[k] | settings[k] for k in ("bots", "tasks")}
            settings["samples"] = max(stored["samples"] if logged else 0, settings["samples"])
        elif (self.folder / LOG).exists():
            raise InputError(f"{self.folder} holds a {LOG} of its own; choose another --out.")
        record = {"format_version": FORMAT_VERSION} | settings
        write_text(self.folder / SETTINGS, json.dumps(record, indent=1) + "\n")

    @property
    def lines(self) -> JsonLog[Entry]:
        return JsonLog(self.folder / LOG, Entry)

    def entries(self) -> list[Entry]:
        return list({entry.key: entry for entry in self.lines.read()}.values())
