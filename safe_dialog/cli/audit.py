"""`safe-dialog audit`: report on recorded conversations."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.cli.files import add_reading_flags, read_options, report_skipped
from safe_dialog.cli.reporting import add_report_flags, conclude


def register(commands: Any) -> None:
    parser = commands.add_parser("audit", help="report on recorded conversations")
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="in any format that `score` reads")
    add("--out", type=Path, required=True, metavar="DIR", help="write the report here")
    add("--labels", choices=("judge", "gold"), default="judge", help="gold: the files' own")
    add("--by-file", action="store_true", help="report each file apart")
    add(
        "--bot-speaker",
        action="append",
        default=[],
        metavar="NAME",
        help="a speaker that is a bot; the other names are then people",
    )
    add("--skip-bad", action="store_true", help="count bad rows and go on")
    add_reading_flags(parser)
    add_report_flags(parser, "--classifier")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from safe_dialog.evaluation.judges.loading import chosen_judge
    from safe_dialog.evaluation.report.audit import AuditOptions, audit
    from safe_dialog.evaluation.report.limits import parse_limits

    limits = parse_limits(args.fail_above)
    options = AuditOptions(
        labels=args.labels,
        judge=chosen_judge(vars(args)) if args.labels == "judge" else "judge",
        by_file=args.by_file,
        relevance=not args.no_relevance,
        reading=read_options(args),
        on_bad=report_skipped if args.skip_bad else None,
        bot_speakers=tuple(args.bot_speaker),
    )
    return conclude(audit(args.files, args.out, options), args.out, limits)
