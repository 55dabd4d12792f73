"""Where the cache lives, and how files are written so that a crash loses nothing."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any, TextIO, TypeVar

from safe_dialog.errors import InputError, ModelError, first_line

T = TypeVar("T")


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
    path: Path, newest: int, keys: Iterable[str], made_by: str, raised: type[Exception] = InputError
) -> dict[str, Any]:
    """A JSON file that holds these keys, as the command `made_by` writes it."""
    try:
        stored = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        if stored["format_version"] <= newest:
            return stored | {key: stored[key] for key in keys}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise raised(
            f"{path.parent} is not a finished folder of `safe-dialog {made_by}` ({path.name}: "
            f"{first_line(error)}); make or finish one with that command."
        ) from None
    raise raised(f"{path} has format {stored['format_version']}; upgrade safe-dialog to read it.")


def read_manifest(kind: type[T], path: Path, newest: int, made_by: str) -> T:
    """The same for a model, as a dataclass."""
    known = signature(kind).parameters
    needed = (name for name, each in known.items() if each.default is each.empty)
    stored = read_record(path, newest, needed, made_by, ModelError)
    return kind(**{name: stored[name] for name in known if name in stored})


def require_not_input(out: Path, inputs: Iterable[str | Path]) -> None:
    if out.resolve() in [Path(path).resolve() for path in inputs]:
        raise InputError(f"{out} is an input, and would be replaced; choose another --out.")
