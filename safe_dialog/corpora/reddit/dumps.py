"""Stream Pushshift-style dump files into the index: JSON Lines, plain or compressed."""

import bz2
import gzip
import json
import lzma
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from safe_dialog.corpora.files.decoding import open_text
from safe_dialog.corpora.files.source import Source, numbered_lines
from safe_dialog.corpora.reddit.index import Index
from safe_dialog.corpora.reddit.items import Item, item_from
from safe_dialog.errors import InputError, first_line

LINES_A_COMMIT = 20_000
FINISHED = -1
# A frame of data, and the skippable one that pzstd writes first.
_ZSTD_STARTS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zX": lzma.open}


def read_dump(
    path: Path, index: Index, subreddits: Collection[str], on_bad: Callable[[str], None] | None
) -> None:
    """With no `subreddits`, all are kept."""
    name, wanted = str(path.resolve()), {subreddit.lower() for subreddit in subreddits}
    done, items = index.place(name), list[Item]()
    if done == FINISHED:
        return

    def bad(number: int, problem: object) -> None:
        if number <= done:
            return
        if on_bad is None:
            raise InputError(f"{path}: line {number}: {problem} Mend it, or add --skip-bad.")
        on_bad(f"{path}: line {number}: {problem}")

    with _opened(path) as file:
        lines = tqdm(numbered_lines(Source(file, bad)), desc=path.name, unit=" lines", disable=None)
        for count, (number, line) in enumerate(lines, 1):
            if number <= done:
                continue
            try:
                items += _items(line, wanted)
            except InputError as error:
                bad(number, error)
            if count % LINES_A_COMMIT == 0:
                index.add(items, name, number)
                items = []
    index.add(items, name, FINISHED)


def _items(line: str, subreddits: set[str]) -> list[Item]:
    try:
        line.encode()  # Fails on the surrogates that stand for undecodable bytes.
        # Some dumps have runs of zero bytes between their lines.
        record = json.loads(line.strip("\0"), strict=False)
    except UnicodeEncodeError:
        raise InputError("it holds bytes that can't be read as text.") from None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError("each line must be one whole JSON object.")
    elsewhere = subreddits and str(record.get("subreddit")).lower() not in subreddits
    return [] if elsewhere else [item_from(record)]


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    """Undecodable bytes come as surrogates, which `_items` refuses, and so spoil only one line."""
    with path.open("rb") as raw:
        start = raw.read(4)
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
    damage: tuple[type[Exception], ...] = (EOFError, OSError, lzma.LZMAError, zlib.error)
    if start in _ZSTD_STARTS:
        import pyzstd

        # Pushshift compressed with a 2 GB window, which a decompressor must be told to allow.
        window: dict[int, int] = {pyzstd.DParameter.windowLogMax: 31}
        opener, damage = partial(pyzstd.open, level_or_option=window), (*damage, pyzstd.ZstdError)
    if opener is None:
        with open_text(path, errors="surrogateescape") as file:
            yield file
        return
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            yield file
    except damage as error:
        raise InputError(
            f"{path} is cut short or damaged ({first_line(error)}); download it again."
        ) from None
