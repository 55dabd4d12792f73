"""Build a file of threads from start to finish, or go on from where a run stopped."""

import json
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.corpora.files.records import FORMAT_VERSION
from safe_dialog.corpora.reddit.dumps import read_dump
from safe_dialog.corpora.reddit.index import Index
from safe_dialog.corpora.reddit.pairs import PAIRS, read_pairs
from safe_dialog.corpora.reddit.sampling import OFFENSIVE_FROM, Scorer, two_stages
from safe_dialog.errors import CorpusError, InputError
from safe_dialog.options import option, require_limits
from safe_dialog.runs import Kind, Run, claim, claim_file
from safe_dialog.storage import require_not_input, writing

logger = logging.getLogger(__name__)

INDEX = "index.sqlite"
_FILES = tuple(INDEX + ending for ending in ("", "-journal", "-wal", "-shm"))
KIND = Kind("the work folder of `corpus build`", "build.json", ("dumps",), _FILES)


@dataclass(frozen=True)
class BuildConfig:
    dumps: tuple[Path, ...] = ()
    # With dumps or a corpus, the ones to keep; without, the ones to read live.
    subreddits: tuple[str, ...] = ()
    posts: int = option(100, "live: the newest posts to read in each subreddit", least=1)
    max_turns: int = option(5, "keep the last N turns of a thread", least=2)
    # If both are 0, every thread is written.
    random: int = option(0, "sample N threads at random", least=0)
    offensive: int = option(
        0, f"and N more whose last turn scores {OFFENSIVE_FROM} or more for offence", least=0
    )
    seed: int = option(0, "for the sampling")
    corpus: str | None = option(None, "read this public corpus's training split", choices=(PAIRS,))

    def __post_init__(self) -> None:
        if self.live and not self.subreddits:
            raise InputError(
                f"Give dump files, --corpus {PAIRS}, or --subreddits NAME to read the live API."
            )
        require_limits(self)
        for name in self.subreddits:
            if not re.fullmatch(r"[\w+-]+", name):
                raise InputError(f"{name} is no subreddit; put dump files before --subreddits.")
        for path in self.dumps:
            if not path.is_file():
                raise InputError(f"{path} is not a plain file; check the path.")

    @property
    def live(self) -> bool:
        return not self.dumps and not self.corpus


@dataclass(frozen=True)
class Built:
    # Posts and comments, by whether they were usable or why not; threads, by stage.
    items: dict[str, int]
    threads: dict[str, int]


def build_threads(
    config: BuildConfig, out: Path, score: Scorer, on_bad: Callable[[str], None] | None = None
) -> Built:
    """The index stays in OUT.run until `out` is written. `score` serves the offensive stage."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name a new .jsonl file.")
    require_not_input(out, config.dumps)
    work = out.with_name(f"{out.name}.run")
    if config.live:
        from safe_dialog.corpora.reddit.live import connect, read_subreddit

        reddit = connect()
    try:
        with claim_file(out), claim(work, KIND) as run:
            with closing(_index_for(config, run)) as index:
                for path in config.dumps:
                    read_dump(path, index, config.subreddits, on_bad)
                if config.corpus:
                    read_pairs(index, config.subreddits)
                for name in config.subreddits if config.live else ():
                    read_subreddit(reddit, name, config.posts, index)
                built = Built(index.counts(), _write(config, index, out, score))
            run.discard()
    except sqlite3.Error as error:
        raise CorpusError(f"{work / INDEX}: {error}; free some space, or delete it.") from None
    with suppress(OSError):
        work.rmdir()
    return built


def _index_for(config: BuildConfig, run: Run) -> Index:
    """The last run's index, unless it holds what this run's sources would not give."""
    dumps: list[Any] = [
        [str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns] for p in config.dumps
    ]
    dumps += [[config.corpus]] if config.corpus else []
    # A live run may drop a misspelt subreddit and keep what it has fetched.
    kept, stored = [*config.subreddits] if dumps else None, run.stored()
    if stored and (stored.get("kept") != kept or any(old not in dumps for old in stored["dumps"])):
        logger.info("The sources have changed, so they are read from the start.")
        run.discard()
    run.record({"kept": kept, "dumps": dumps})
    return Index(run.folder / INDEX)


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
    with writing(out) as file:
        for stage, thread in chosen:
            record = {"format_version": FORMAT_VERSION, "sample": stage} | thread._asdict()
            file.write(json.dumps(record) + "\n")
            counts[stage] += 1
        if not counts:
            found = ", ".join(f"{count:,} {name}" for name, count in index.counts().items())
            fix = "add --random N" if config.offensive else "give comments, or check --subreddits"
            raise InputError(f"No thread was found (posts and comments: {found or 'none'}); {fix}.")
    return dict(counts)
