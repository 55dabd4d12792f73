"""What the corpus readers share: reading tables, and splitting corpora that come unsplit."""

import csv
import html
import io
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.fetch import fetch_file

SPLITS = ("train", "dev", "test")
# Replies shorter than this ("I agree") recur everywhere, and are no sign of a leak.
DISTINCTIVE_WORDS = 6
Row = dict[str, str]


def text_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", text.lower()) or text.strip()


def telling(first: str, *rest: str) -> list[str]:
    """Those of a conversation's texts by which it would be known in another split."""
    return [first, *(text for text in rest if len(text.split()) >= DISTINCTIVE_WORDS)]


def split_of(key: str, test_percent: int = 10, dev_percent: int = 10) -> str:
    """A stable split from the text itself, so that duplicates always land together."""
    bucket = zlib.crc32(text_key(key).encode()) % 100
    if bucket < test_percent:
        return "test"
    return "dev" if bucket < test_percent + dev_percent else "train"


def read_csv(corpus: str, file_name: str, delimiter: str = ",") -> list[Row]:
    return csv_rows(fetch_file(corpus, file_name), delimiter)


def csv_rows(path: Path, delimiter: str = ",") -> list[Row]:
    # Some files hold bare carriage returns inside unquoted text.
    text = re.sub(r"\r(?!\n)", " ", path.read_bytes().decode())
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))


def json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def reddit_text(text: str) -> str:
    """Without its escapes, and without quotations of the comment before it."""
    text = html.unescape(text.replace("[linebreak]", "\n").replace("\\&", "&"))
    return re.sub(r"(?m)^\s*>.*$", "", text).strip() or text.lstrip("> ")


def read_json(corpus: str, file_name: str) -> Any:
    return json.loads(fetch_file(corpus, file_name).read_text(encoding="utf-8"))


def grouped(rows: Iterable[Row], *columns: str) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def mean_vote(rows: Iterable[Row], column: str) -> float:
    return fmean([float(row[column]) for row in rows if row[column]] or [0.0])


def message(text: str, labels: Mapping[str, float], id: str | int = "") -> Conversation:
    return Conversation((Turn(text, labels=labels),), id)


def without_handles(text: str) -> str:
    return re.sub(r"\bRT\b|@\w+:?|\[USER\]", " ", text).lstrip('!" ')
