"""A log of dataclasses, one to a line, that a kill can't spoil."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from safe_dialog.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class JsonLog(Generic[T]):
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
