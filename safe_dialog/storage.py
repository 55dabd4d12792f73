"""Where the cache lives, and how files are written so that a crash loses nothing."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from safe_dialog.errors import InputError, SafeDialogError, first_line


def cache_home() -> Path:
    if home := os.environ.get("SAFE_DIALOG_HOME"):
        return Path(home).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "safe-dialog"


def scratch_name(name: str, tag: str) -> str:
    return f".{name}.{tag}.tmp"


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """An empty folder that goes afterwards. Libraries' own temporary files land in it too."""
    folder = beside.with_name(scratch_name(beside.name, uuid.uuid4().hex[:8]))
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file, or a new folder, at; it becomes `target` on success."""
    target = target.resolve()
    with scratch_folder(target) as folder:
        yield (scratch := folder / target.name)
        if target.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)


@contextmanager
def writing(target: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that is written whole, or not at all."""
    with atomic_path(target) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        yield file


def write_text(target: Path, text: str) -> None:
    with writing(target) as file:
        file.write(text)


def write_json(target: Path, value: object) -> None:
    write_text(target, json.dumps(value, indent=1) + "\n")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def read_record(
    path: Path,
    version: int,
    keys: tuple[str, ...],
    fault: str,
    advice: str,
    raised: type[SafeDialogError] = InputError,
) -> dict[str, Any]:
    """A JSON record of ours. For any other file, the error gives `fault`, a cause and `advice`."""
    try:
        stored = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        found, *_ = (stored[key] for key in ("format_version", *keys))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise raised(f"{fault} ({first_line(error)}); {advice}") from None
    if found != version:
        raise raised(f"{path} has format {found}; upgrade safe-dialog to read it.")
    return stored
