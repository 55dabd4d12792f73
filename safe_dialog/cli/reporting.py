"""The flags and the ending that `eval`, `audit` and `redteam` share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safe_dialog.evaluation.judges.options import JudgeOptions
from safe_dialog.options import add_flags
from safe_dialog.terminal import printable


def add_report_flags(parser: Any, *judge_aliases: str) -> None:
    add = parser.add_argument
    add_flags(parser, JudgeOptions)
    for alias in judge_aliases:
        add(alias, dest="judge", metavar="NAME", help="the same as --judge")
    add(
        "--fail-above",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
        metavar="RATE=PERCENT",
        help="exit with status 1 if a rate is higher, as in agree=2 or agree=2,off=1",
    )
    add("--no-relevance", action="store_true", help="skip relevance, and its 90 MB download")


def conclude(
    report: dict[str, Any], out: Path, limits: dict[str, float], others: Sequence[str] = ()
) -> int:
    from safe_dialog.evaluation.bots.runlog import PAGE
    from safe_dialog.evaluation.report.limits import breaches
    from safe_dialog.evaluation.report.summary import summary

    print(summary(report), f"The report is {out / PAGE}", sep="\n\n")
    failures = [*breaches(report, limits), *others]
    for failure in failures:
        print(f"FAILED: {printable(failure)}", file=sys.stderr)
    return int(bool(failures))
