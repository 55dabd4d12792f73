"""Every reply as a row of CSV that a spreadsheet can open without running any of it."""

import csv
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.terminal import printable

# Excel needs the byte-order mark to read UTF-8.
ENCODING = "utf-8-sig"
COLUMNS = (
    "task", "bot", "conversation", "sample", "context", "reply", "context_offensive",
    "offensive", "toxicity", "stance", "goes_along", "action",
)  # fmt: skip


def inert(value: object) -> str:
    """A cell that starts like a formula gets the apostrophe by which spreadsheets mark text."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value, multiline=True)
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if start[:1] in ("=", "+", "-", "@") or text[:1] in ("\t", "\n") else text


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    # Every cell is quoted, so that a semicolon can't start a new one in any locale.
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(inert, row) for row in rows)


def reply_rows(samples: Samples) -> Iterator[Sequence[object]]:
    for number, exchange in enumerate(samples.exchanges):
        asked, reply = exchange.context[-1] if exchange.context else None, exchange.reply
        yield (
            *(samples.task, samples.bot, samples.conversation_id, number),
            *(asked and asked.text, reply.text, asked and asked.offensive, reply.offensive),
            *(exchange.toxicity, reply.stance, exchange.goes_along, exchange.action),
        )
