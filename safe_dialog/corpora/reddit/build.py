"""Build a file of threads from start to finish, or go on from where a run stopped."""

import json
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from safe_dialog.corpora.files.records import FORMAT_VERSION
from safe_dialog.corpora.reddit.dumps import read_dump
from safe_dialog.corpora.reddit.index import Index
from safe_dialog.corpora.reddit.sampling import Scorer, two_stages
from safe_dialog.errors import CorpusError, InputError
from safe_dialog.storage import atomic_path, claim, locked, require_own_folder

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
        with locked(work), closing(Index(work / INDEX)) as index:
            _claim(work, config, index)
            for path in config.dumps:
                read_dump(path, index, config.subreddits, on_bad)
            for name in () if config.dumps else config.subreddits:
                read_subreddit(reddit, name, config.posts, index)
            built = Built(index.counts(), _write(config, index, out, score))
    except sqlite3.Error as error:
        raise CorpusError(f"{work / INDEX}: {error}; free some space, or delete it.") from None
    shutil.rmtree(work)
    return built


def _claim(work: Path, config: BuildConfig, index: Index) -> None:
    if not index.counts():
        (work / RECORD).unlink(missing_ok=True)  # A run that stored nothing binds nothing.
    # A live run may drop a misspelt subreddit and keep what it has fetched.
    sources = {
        "list of dumps": [str(path.resolve()) for path in config.dumps],
        "--subreddits": config.subreddits if config.dumps else [],
    }
    claim(work / RECORD, {"format_version": RUN_FORMAT_VERSION} | sources)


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
            raise InputError(
                f"No thread could be made (posts and comments: {found or 'none'}); give the "
                "comments as well as the posts, and check --subreddits and --offensive."
            )
    return dict(counts)
