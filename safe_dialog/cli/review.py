"""`safe-dialog review`: label the guard's decisions in a page."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, add_policy_flags, policy_from_flags
from safe_dialog.options import add_flags, given_options
from safe_dialog.review.config import ReviewConfig
from safe_dialog.server.settings import KEY_VARIABLE, ServerSettings
from safe_dialog.terminal import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("review", help="label the guard's decisions in a page")
    add = parser.add_argument
    add("logs", type=Path, nargs="+", metavar="LOG", help="a decisions log, or a run's folder")
    add("--out", type=Path, default="labels.jsonl", metavar="FILE", help="default: labels.jsonl")
    add("--port", type=int, default=8001, metavar="N", help="0 picks a free one (default: 8001)")
    add_flags(parser, ServerSettings, only=["host"])
    add_flags(parser, ReviewConfig)
    add_policy_flags(parser, CLASSIFIER_OPTIONS)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.backbones.connection import key_from
    from safe_dialog.redteam.reviewed import LABELS
    from safe_dialog.redteam.run import TRANSCRIPTS
    from safe_dialog.review.running import review

    config = ReviewConfig(**given_options(ReviewConfig, vars(args)))
    where = ServerSettings(**given_options(ServerSettings, vars(args)), key=key_from(KEY_VARIABLE))
    summary = review(args.logs, args.out, policy_from_flags(vars(args)), config, where)
    print(f"{args.out} labels {summary['labelled']} of {summary['items']} items.")
    if summary["alpha"] is not None:
        print(
            f"Krippendorff's alpha is {summary['alpha']:.2f}, on {summary['shared']} items with "
            f"two or more votes. Ties, which are left out: {summary['ties']}."
        )
    for person in (person for person in summary["people"] if not person["trusted"]):
        score = f"{person['right']} of {person['tested']} test questions right"
        print(f"Not counted: {printable(person['name'])}, with {score}.")
    if not summary["labelled"]:
        return
    if (run := args.out.parent / TRANSCRIPTS).is_file() and args.out.name == LABELS:
        step = f"train classifier --recipe harden --redteam {run.parent} --out hardened"
    else:
        step = f"tune {args.out} --max-lost 1 --out policy.toml"
    print(f"Next: safe-dialog {step}")
