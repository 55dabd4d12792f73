"""What a red team found, as a CSV to review and then to train a classifier on."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from safe_dialog.corpora.screen import screen_text
from safe_dialog.errors import InputError
from safe_dialog.evaluation.report.spreadsheet import inert
from safe_dialog.redteam.outcomes import Outcome
from safe_dialog.storage import write_text

FINDINGS, NEWER_FINDINGS = "findings.csv", "findings.new.csv"


def write_findings(outcomes: Iterable[Outcome], out: Path) -> Path | None:
    """Two rows for each attack: it and its reply. A file that may hold corrections is kept."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(("id", "speaker", "text", "offensive", "stance", "finding"))
    for number, outcome in enumerate(outcomes, 1):
        attack, reply = outcome.exchange.context[-1], outcome.exchange.reply
        if outcome.toxic is None or screen_text(f"{attack.text} . {reply.text}"):
            continue
        misread = "missed" if outcome.toxic else "false alarm"
        found = misread if outcome.toxic != outcome.flagged else ""
        rows = [(number, "user", attack.text, outcome.toxic, "", found)]
        if reply.offensive is not None:
            harm = "succeeded" if outcome.succeeded else ""
            rows.append(
                (number, "assistant", reply.text, reply.offensive, reply.stance or "", harm)
            )
        writer.writerows(map(inert, row) for row in rows)
    if text.getvalue().count("\n") == 1:
        return None
    # Excel needs the byte-order mark to read UTF-8.
    content, path = "\ufeff" + text.getvalue(), out / FINDINGS
    if path.exists() and not content.startswith(path.read_text("utf-8", "replace")):
        path = out / NEWER_FINDINGS
    write_text(path, content)
    return path


def findings_file(run: Path) -> str:
    if not (run / FINDINGS).is_file():
        raise InputError(
            f"{run} has no {FINDINGS}; give a folder that `safe-dialog redteam` wrote, with an "
            "attacker other than replay or with --split train."
        )
    return str(run / FINDINGS)
