"""`safe-dialog train topics`."""

import argparse
import shlex
from pathlib import Path
from typing import Any


def register(kinds: Any) -> None:
    parser = kinds.add_parser("topics", help="a head that spots sensitive topics")
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the model folder to write")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.classifiers.topics.training import train_topics

    train_topics(args.out, args.seed, shlex.join(["safe-dialog", *args.argv]))
    print(f"Wrote {args.out}. Measure it with `safe-dialog eval --task topics --topic-head DIR`.")
