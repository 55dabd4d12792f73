"""The life cycle of every run: claim a folder, lock it, bind it to its inputs, resume, finish."""

import glob
import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safe_dialog.errors import InputError, first_line
from safe_dialog.storage import scratch_folder, scratch_name, write_json

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
LOCK = ".safe-dialog.lock"
# The files that were published into a model's folder, which alone may be replaced.
WRITTEN = ".safe-dialog.json"
# A setting that starts so is a digest of a model's or a file's content; None if it can't be had.
VERSION_OF = "version of "
# A command that began a run in the first release must still resume it.
_CHANGED_DEFAULTS = (("doubt", 0.2, None),)
# Later settings, with the value that does what was done before they existed.
_AS_BEFORE: list[tuple[str, object]] = [
    ("on_self_harm", "replace"),
    ("fixed_line_finish", "content_filter"),
    # These act only once a classifier is trained, so an earlier checkpoint serves.
    ("keep_presets", True),
    ("round_to_nearest", True),
]
_ANY_TAG = "[0-9a-f]" * 8


@dataclass(frozen=True)
class Kind:
    """A kind of folder. It is ours if the first record in `mark` has these keys and values."""

    title: str
    mark: str
    keys: tuple[str, ...]
    # Patterns for the other names that we write there.
    files: tuple[str, ...] = ()
    values: Mapping[str, object] = field(default_factory=dict)
    # Whether it may start among other people's files, if none has one of its names.
    shared: bool = False

    def marks(self, folder: Path) -> bool:
        with suppress(OSError, ValueError), (folder / self.mark).open(encoding="utf-8-sig") as file:
            record = json.loads(file.readline() if self.mark.endswith(".jsonl") else file.read())
            return (
                isinstance(record, dict)
                and record.keys() >= {"format_version", *self.keys}
                and all(record.get(key) == value for key, value in self.values.items())
            )
        return False

    def found_in(self, folder: Path) -> list[Path]:
        paths = (path for pattern in (self.mark, *self.files) for path in folder.glob(pattern))
        # A killed run's scratch folder is no one else's, even if it is all that the run left.
        return [path for path in paths if not path.parent.match(scratch_name("*", _ANY_TAG))]


@dataclass(frozen=True)
class Run:
    """A folder that this process has claimed."""

    folder: Path
    kind: Kind

    def stored(self, name: str | None = None) -> dict[str, Any]:
        path = self.folder / (name or self.kind.mark)
        try:
            return dict(json.loads(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}); start elsewhere.") from None

    def record(self, settings: Mapping[str, Any], name: str | None = None) -> None:
        version = {"format_version": FORMAT_VERSION}
        write_json(self.folder / (name or self.kind.mark), version | dict(settings))

    def bind(self, settings: Mapping[str, Any], begun: bool, name: str | None = None) -> None:
        """Tie what is saved here to what decides it. A run that has not `begun` binds nothing."""
        if begun:
            self.require_same(self.stored(name), {"format_version": FORMAT_VERSION, **settings})
        self.record(settings, name)

    def require_same(self, stored: Any, wanted: Mapping[str, Any], what: str = "a run") -> None:
        if changed := differences(stored, json.loads(json.dumps(wanted))):
            raise InputError(
                f"{self.folder} holds {what} that differs in {', '.join(changed)}; repeat its "
                "settings and inputs to resume it, or choose another folder."
            )

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yield a folder to write a model in. On success it replaces the last one, file by file."""
        mark = self.folder / self.kind.mark
        with scratch_folder(mark) as scratch:
            yield scratch
            old, new = self._written(), {path.name for path in scratch.iterdir()}
            if theirs := sorted(name for name in new - old if (self.folder / name).exists()):
                raise InputError(
                    f"{self.folder / theirs[0]} was not written by safe-dialog, and the model "
                    "needs that name; move it and repeat the command."
                )
            self.record({"mark": mark.name, "files": sorted(old | new)}, WRITTEN)
            # The mark goes first and comes back last, so that half a model never loads.
            for name in (mark.name, *(old - new)):
                (self.folder / name).unlink(missing_ok=True)
            for name in sorted(new, key=mark.name.__eq__):
                (scratch / name).replace(self.folder / name)
            self.record({"mark": mark.name, "files": sorted(new)}, WRITTEN)

    def is_whole(self) -> bool:
        """Whether every file that was published is still here."""
        names = self.stored(WRITTEN).get("files", ())
        return bool(names) and all((self.folder / name).exists() for name in names)

    def _written(self) -> set[str]:
        if listed := self.stored(WRITTEN):
            return {Path(name).name for name in listed["files"]}
        return {path.name for path in self.kind.found_in(self.folder)}

    def discard(self) -> None:
        """Remove our files, and no others."""
        for path in self.kind.found_in(self.folder):
            path.unlink(missing_ok=True)


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """A setting that an earlier release didn't record is taken to have been off, or as before."""
    changed = []
    unversioned = not any(key.startswith(VERSION_OF) for key in stored)
    for key, value in wanted.items():
        before = stored.get(key)
        if isinstance(before, dict) and isinstance(value, dict) and key in ("bot", "reading"):
            changed += [f"the {key}'s {name}" for name in differences(before, value)]
        elif key.startswith(VERSION_OF) and before is None:
            if value:
                logger.warning("The %s was not recorded, so it is taken to be the same.", key)
        elif unversioned and (key, before, value) in _CHANGED_DEFAULTS:
            logger.warning("The run began with --%s %s, the default then.", key, before)
        elif before != value and (key in stored or (value and (key, value) not in _AS_BEFORE)):
            changed.append(key)
    return changed


def carried_on(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """What to record on resuming. A version that was unknown for the work so far stays unknown."""
    return {k: stored.get(k) if k.startswith(VERSION_OF) else v for k, v in wanted.items()}


@contextmanager
def claim(folder: Path, kind: Kind) -> Iterator[Run]:
    """Refuse a folder that isn't ours, keep other runs out, and tidy up after a killed one."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and not {kind.title}; name a folder.")
    existed = folder.exists()
    try:
        with _locked(folder / LOCK, folder):
            _require_ours(run := Run(folder, kind))
            for pattern in map(Path, (kind.mark, WRITTEN, *kind.files)):
                _tidy(folder, pattern.with_name(scratch_name(pattern.name, _ANY_TAG)))
            yield run
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def claim_file(path: Path) -> Iterator[None]:
    """The same for one file that the user has named, and so means to replace."""
    path = path.resolve()
    with _locked(path.with_name(f".{path.name}{LOCK}"), path):
        _tidy(path.parent, Path(scratch_name(glob.escape(path.name), _ANY_TAG)))
        yield


def _require_ours(run: Run) -> None:
    folder, kind = run.folder, run.kind
    cut_short = not (folder / kind.mark).exists() and run.stored(WRITTEN).get("mark") == kind.mark
    if kind.marks(folder) or cut_short:
        return
    others = (path for path in folder.iterdir() if not path.name.startswith("."))
    if theirs := kind.found_in(folder) or ([] if kind.shared else sorted(others)):
        raise InputError(
            f"{folder} is not {kind.title}, and holds {theirs[0].name}; choose another folder."
        )


@contextmanager
def _locked(lock: Path, what: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is using {what}; wait, or choose another.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release.
                lock.unlink()


def _tidy(folder: Path, pattern: Path) -> None:
    for scratch in sorted(folder.glob(str(pattern)), reverse=True):
        shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()
