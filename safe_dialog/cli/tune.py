"""`safe-dialog tune`: fit a policy to labels."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.evaluation.tuning.config import TuneConfig
from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, add_policy_flags, policy_from_flags
from safe_dialog.options import add_flags, given_options
from safe_dialog.storage import require_not_input


def register(commands: Any) -> None:
    parser = commands.add_parser("tune", help="fit a policy to your labels")
    add = parser.add_argument
    add("labels", nargs="+", metavar="LABELS", help="from `review`, or any labelled file")
    add("--out", type=Path, metavar="FILE", help="the policy to write, or to update")
    add_flags(parser, TuneConfig)
    add_policy_flags(parser, CLASSIFIER_OPTIONS)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    config = TuneConfig(**given_options(TuneConfig, vars(args)))
    from safe_dialog.evaluation.tuning.run import tune
    from safe_dialog.evaluation.tuning.summary import summary

    if args.out:
        require_not_input(args.out, args.labels)
    earlier = args.out if args.out and args.out.exists() else None
    policy = policy_from_flags(vars(args) | {"policy": args.policy or earlier})
    print(summary(tune(args.labels, policy, config, args.out)))
    if args.out:
        print(f"\nWrote {args.out}. Enforce it with `safe-dialog serve --policy {args.out}`.")
