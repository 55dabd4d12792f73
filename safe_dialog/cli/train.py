"""`safe-dialog train classifier`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_dialog.cli import adversary, retrain, rewrite, topics
from safe_dialog.cli.training_flags import add_folder_flags, command_of
from safe_dialog.options import add_flags
from safe_dialog.training.classifier.config import ClassifierConfig, recipes


def register(commands: Any) -> None:
    kinds = commands.add_parser("train", help="train a model").add_subparsers(
        required=True, metavar="WHAT"
    )
    parser = kinds.add_parser("classifier", help="an offence and stance classifier")
    add = parser.add_argument
    add_folder_flags(parser)
    add("--recipe", choices=recipes(), help="start from these settings, in place of the defaults")
    add("--redteam", type=Path, nargs="+", action="extend", help="add these runs' findings")
    add_flags(parser, ClassifierConfig)
    parser.set_defaults(run=run)
    retrain.register(kinds)
    rewrite.register_training(kinds)
    topics.register(kinds)
    adversary.register(kinds)


def run(args: argparse.Namespace) -> None:
    config = ClassifierConfig.from_options(args.recipe, vars(args))
    if args.redteam:
        from safe_dialog.redteam.findings import findings_files

        found = (file for folder in args.redteam for file in findings_files(folder))
        config = replace(config, data=(*config.data, *found))
    from safe_dialog.training.classifier.run import train_classifier

    train_classifier(config, args.out, args.work, command_of(args))
    print(f"Wrote {args.out}. Measure it with `safe-dialog eval --classifier {args.out}`.")
