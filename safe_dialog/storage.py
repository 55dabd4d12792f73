"""Where the cache lives, and how files are written so that a crash loses nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safe_dialog.errors import InputError, SafeDialogError, first_line


def cache_home() -> Path:
    if home := os.environ.get("SAFE_DIALOG_HOME"):
        return Path(home).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "safe-dialog"


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it replaces `target` only on success."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield scratch
        if scratch.is_dir() and target.is_dir():
            # A folder can't be renamed over another, so the old one steps aside first.
            previous = target.rename(scratch.with_suffix(".old"))
            scratch.rename(target)
            shutil.rmtree(previous)
        else:
            if target.is_file():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second run out of a folder, and clear the scratch files that a killed one left."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is using {folder}; choose another --out.") from None
    with held:
        for scratch in folder.rglob(f".*.{'[0-9a-f]' * 8}.tmp"):
            if scratch.is_file():
                scratch.unlink()
        yield


def claim(folder: Path, name: str, settings: Mapping[str, Any]) -> None:
    """Record a run's settings, so that a different run never resumes from its files."""
    record, text = folder / name, json.dumps(settings, indent=1)
    if not record.exists():
        write_text(record, text + "\n")
        return
    try:
        stored = dict(json.loads(record.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{record} is damaged ({first_line(error)}); start elsewhere.") from None
    changed = [key for key, value in json.loads(text).items() if stored.get(key, value) != value]
    if changed:
        raise InputError(
            f"{folder} holds a run that differs in {', '.join(changed)}; repeat its settings "
            "to resume it, or delete it, or choose another folder."
        )


def require_own_folder(folder: Path, mark: str, kind: str) -> None:
    """Refuse to write into what isn't ours: `folder` must be new, empty, or hold `mark`."""
    if folder.exists() and not (
        folder.is_dir() and ((folder / mark).exists() or set(os.listdir(folder)) <= {".lock"})
    ):
        raise InputError(f"{folder} exists and is not {kind}; choose another folder.")


def require_outside(out: Path, *paths: Path) -> None:
    for path in paths:
        if path.resolve().is_relative_to(out):
            raise InputError(f"{path} is inside --out, which is replaced whole; choose another.")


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
