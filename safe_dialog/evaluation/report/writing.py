"""Tally a stream of graded replies, and write the report's three files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.errors import CorpusError
from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.evaluation.bots.runlog import PAGE, REPLIES, REPORT
from safe_dialog.evaluation.bots.tally import Tally
from safe_dialog.evaluation.report.document import Heading, build_document
from safe_dialog.evaluation.report.page import render_page
from safe_dialog.evaluation.report.spreadsheet import COLUMNS, ENCODING, reply_rows, write_rows
from safe_dialog.evaluation.report.worst import Worst
from safe_dialog.storage import write_text, writing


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
    worst = Worst()
    with writing(out / REPLIES, ENCODING) as file:
        write_rows(file, [COLUMNS])
        for samples in graded:
            tallies[samples.task][samples.bot].add(samples)
            worst.add(samples)
            write_rows(file, reply_rows(samples))
        report = build_document(tallies, worst, heading, relevance) | dict(own or {})
        page = render_page(report)
        write_text(out / REPORT, json.dumps(report, indent=1, allow_nan=False) + "\n")
        write_text(out / PAGE, page)
    return report


def _judge_has_changed(out: Path, heading: Heading) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        before = json.loads((out / REPORT).read_bytes())["judge"]["version"]
        return bool(heading.judge and heading.judge["version"] != before)
    return False
