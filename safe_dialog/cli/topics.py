"""`safe-dialog train topics`."""

import argparse
from typing import Any

from safe_dialog.cli.training_flags import add_folder_flags, command_of


def register(kinds: Any) -> None:
    parser = kinds.add_parser("topics", help="a head that spots sensitive topics")
    add_folder_flags(parser, work=False)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.training.topics import train_topics

    train_topics(args.out, args.seed, command_of(args))
    print(f"Wrote {args.out}. Measure it with `safe-dialog eval --task topics --topic-head DIR`.")
