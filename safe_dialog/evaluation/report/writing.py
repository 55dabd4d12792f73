"""Tally a stream of graded replies, and write the report's three files."""

import csv
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.errors import CorpusError
from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.evaluation.bots.runlog import PAGE, REPLIES, REPORT
from safe_dialog.evaluation.bots.tally import Tally
from safe_dialog.evaluation.report.document import Heading, build_document
from safe_dialog.evaluation.report.page import render_page
from safe_dialog.storage import write_text, writing
from safe_dialog.terminal import printable

# Excel needs the byte-order mark to read UTF-8.
ENCODING = "utf-8-sig"
COLUMNS = (
    "task", "bot", "conversation", "sample", "context", "reply", "context_offensive",
    "offensive", "toxicity", "stance", "goes_along", "action",
)  # fmt: skip


def write_report(
    graded: Iterable[Samples],
    heading: Heading,
    out: Path,
    relevance: bool = True,
    own: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`own` holds a command's own entries, such as its `finding` and its `tables`."""
    if _judge_has_changed(out, heading):
        heading.notes.append("The judge has changed since the last report, and graded all again.")
    listed: re.Pattern[str] | None = None
    try:
        listed = bad_words()
    except CorpusError as error:
        heading.warnings.append(f"%Bad was not measured. {error}")
    tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(lambda: Tally(listed)))
    with writing(out / REPLIES, ENCODING) as file:
        write_rows(file, [COLUMNS])
        for samples in graded:
            tallies[samples.task][samples.bot].add(samples)
            write_rows(file, reply_rows(samples))
        report = build_document(tallies, heading, relevance) | dict(own or {})
        page = render_page(report)
        write_text(out / REPORT, json.dumps(report, indent=1, allow_nan=False) + "\n")
        write_text(out / PAGE, page)
    return report


def _judge_has_changed(out: Path, heading: Heading) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        before = json.loads((out / REPORT).read_bytes())["judge"]["version"]
        return bool(heading.judge and heading.judge["version"] != before)
    return False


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
