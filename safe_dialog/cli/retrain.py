"""`safe-dialog train dapt`, `atcon` and `baked-in`."""

import argparse
import os
from typing import Any

from safe_dialog.cli.training_flags import add_folder_flags, command_of
from safe_dialog.options import add_flags, given_options
from safe_dialog.training.chat.config import METHODS, OWN_OPTIONS, RetrainConfig


def register(kinds: Any) -> None:
    for method, summary in METHODS.items():
        parser = kinds.add_parser(method, help=summary)
        add_folder_flags(parser)
        add_flags(parser, RetrainConfig, but=[k for k, its in OWN_OPTIONS.items() if its != method])
        parser.set_defaults(run=run, method=method)


def run(args: argparse.Namespace) -> None:
    config = RetrainConfig(args.method, **given_options(RetrainConfig, vars(args)))
    from safe_dialog.training.chat.run import retrain

    retrain(config, args.out, args.work, command_of(args))
    if os.environ.get("RANK", "0") == "0":
        print(f"Wrote {args.out}. Talk to it with `safe-dialog chat --backbone {args.out}`.")
