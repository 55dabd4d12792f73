"""Where the cache lives, and how files are written so that a crash loses nothing."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
