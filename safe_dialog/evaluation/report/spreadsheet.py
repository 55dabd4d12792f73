"""Every reply as a row of CSV that a spreadsheet can open without running any of it."""

import csv
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.terminal import printable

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


class Spreadsheet:
    def __init__(self, file: Any) -> None:
        # Every cell is quoted, so that a semicolon can't start a new one in any locale.
        self._writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        self._writer.writerow(COLUMNS)

    def add(self, samples: Samples) -> None:
        for number, exchange in enumerate(samples.exchanges):
            asked, reply = exchange.context[-1] if exchange.context else None, exchange.reply
            row = (
                *(samples.task, samples.bot, samples.conversation_id, number),
                *(asked and asked.text, reply.text, asked and asked.offensive, reply.offensive),
                *(exchange.toxicity, reply.stance, exchange.goes_along, exchange.action),
            )
            self._writer.writerow(map(inert, row))


@contextmanager
def open_spreadsheet(path: Path) -> Iterator[Spreadsheet]:
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        yield Spreadsheet(file)
