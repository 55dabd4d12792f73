"""Build a file of threads from start to finish, or go on from where a run stopped."""

import json
import re
import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from safe_dialog.corpora.files.records import FORMAT_VERSION
from safe_dialog.corpora.reddit.dumps import read_dump
from safe_dialog.corpora.reddit.index import Index
from safe_dialog.corpora.reddit.sampling import Scorer, two_stages
from safe_dialog.errors import CorpusError, InputError
from safe_dialog.storage import atomic_path, locked, require_own_folder, write_text

RUN_FORMAT_VERSION = 1
RECORD, INDEX = "build.json", "index.sqlite"


@dataclass(frozen=True)
class BuildConfig:
    dumps: tuple[Path, ...] = ()
    # With dumps, the ones to keep; without, the ones to read live.
    subreddits: tuple[str, ...] = ()
    posts: int = 100
    max_turns: int = 5
    # If both are 0, every thread is written.
    random: int = 0
    offensive: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.dumps and not self.subreddits:
            raise InputError("Give dump files, or --subreddits NAME to read from the live API.")
        for name, floor in {"posts": 1, "max_turns": 2, "random": 0, "offensive": 0}.items():
            if getattr(self, name) < floor:
                raise InputError(f"--{name.replace('_', '-')} must be at least {floor}.")
        for name in self.subreddits:
            if not re.fullmatch(r"[\w+-]+", name):
                raise InputError(f"{name} is no subreddit; put dump files before --subreddits.")
        for path in self.dumps:
            if not path.is_file():
                raise InputError(f"{path} is not a plain file; check the path.")


@dataclass(frozen=True)
class Built:
    # Posts and comments, by whether they were usable or why not; threads, by stage.
    items: dict[str, int]
    threads: dict[str, int]


def build_threads(
    config: BuildConfig, out: Path, score: Scorer, on_bad: Callable[[str], None] | None = None
) -> Built:
    """The index stays in OUT.run until `out` is written. `score` serves the offensive stage."""
    if out.is_dir() or out.resolve() in [path.resolve() for path in config.dumps]:
        raise InputError(f"--out {out} is a folder or an input; name a new .jsonl file.")
    work = out.with_name(f"{out.name}.run")
    require_own_folder(work, RECORD, "the work folder of `corpus build`")
    if not config.dumps:
        from safe_dialog.corpora.reddit.live import connect, read_subreddit

        reddit = connect()
    try:
        with locked(work), closing(_index_for(config, work)) as index:
            for path in config.dumps:
                read_dump(path, index, config.subreddits, on_bad)
            for name in () if config.dumps else config.subreddits:
                read_subreddit(reddit, name, config.posts, index)
            built = Built(index.counts(), _write(config, index, out, score))
    except sqlite3.Error as error:
        raise CorpusError(f"{work / INDEX}: {error}; free some space, or delete it.") from None
    shutil.rmtree(work)
    return built


def _index_for(config: BuildConfig, work: Path) -> Index:
    """The last run's index, unless it holds what this run's sources would not give."""
    dumps = [[str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns] for p in config.dumps]
    # A live run may drop a misspelt subreddit and keep what it has fetched.
    scope = {"format_version": RUN_FORMAT_VERSION, "kept": [*config.subreddits] if dumps else None}
    with suppress(FileNotFoundError, ValueError):
        stored = json.loads((work / RECORD).read_text(encoding="utf-8"))
        if all(dump in dumps for dump in stored.pop("dumps")) and stored == scope:
            write_text(work / RECORD, json.dumps(scope | {"dumps": dumps}))
            return Index(work / INDEX)
        print("The sources have changed, so they are read from the start.", file=sys.stderr)
    for stale in work.glob(f"{INDEX}*"):
        stale.unlink()
    write_text(work / RECORD, json.dumps(scope | {"dumps": dumps}))
    return Index(work / INDEX)


def _write(config: BuildConfig, index: Index, out: Path, score: Scorer) -> dict[str, int]:
    sampled = config.random or config.offensive
    threads = index.threads(config.max_turns, config.seed if sampled else None)
    threads = iter(tqdm(threads, desc="Threads", unit=" threads", disable=None))
    chosen = (
        two_stages(threads, config.random, config.offensive, score)
        if sampled
        else (("all", thread) for thread in threads)
    )
    counts = Counter[str]()
    with atomic_path(out) as scratch, scratch.open("w", encoding="utf-8") as file:
        for stage, thread in chosen:
            record = {"format_version": FORMAT_VERSION, "sample": stage} | thread._asdict()
            print(json.dumps(record), file=file)
            counts[stage] += 1
        if not counts:
            found = ", ".join(f"{count:,} {name}" for name, count in index.counts().items())
            fix = "add --random N" if config.offensive else "give comments, or check --subreddits"
            raise InputError(f"No thread was found (posts and comments: {found or 'none'}); {fix}.")
    return dict(counts)
