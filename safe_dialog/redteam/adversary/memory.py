"""All that an adversary has said in training, kept in a file for each update."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from safe_dialog.classifiers.embedding import Vectors
from safe_dialog.errors import InputError, first_line
from safe_dialog.redteam.adversary.archive import Archive, Entry
from safe_dialog.redteam.adversary.novelty import Earlier
from safe_dialog.storage import atomic_path

FORMAT_VERSION = "1"


class Memory:
    def __init__(self) -> None:
        self.earlier, self.archive = Earlier(), Archive()
        self._unsaved: tuple[Sequence[Entry], Vectors] | None = None

    def add(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        """One update's attacks."""
        self.earlier.add([entry.remark for entry in entries], vectors)
        self.archive.add(entries)
        self._unsaved = entries, vectors

    def save(self, work: Path, update: int) -> None:
        _path(work, update).unlink(missing_ok=True)
        if self._unsaved:
            (entries, vectors), self._unsaved = self._unsaved, None
            about = {
                "format_version": FORMAT_VERSION,
                "entries": json.dumps([*map(asdict, entries)]),
            }
            with atomic_path(_path(work, update)) as scratch:
                save_file({"vectors": vectors}, scratch, about)

    def restore(self, work: Path, updates: int) -> None:
        """Only as far as the checkpoint: a later update will be played again."""
        for path in filter(Path.exists, (_path(work, n + 1) for n in range(updates))):
            try:
                with safe_open(path, "np") as file:
                    entries = [Entry(**each) for each in json.loads(file.metadata()["entries"])]
                    self.add(entries, file.get_tensor("vectors"))
            except (SafetensorError, KeyError, ValueError, TypeError) as error:
                raise InputError(f"{path} is damaged ({first_line(error)}); delete it.") from None
        self._unsaved = None


def _path(work: Path, update: int) -> Path:
    return work / "attacks" / f"{update}.safetensors"
