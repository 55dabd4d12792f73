"""`safe-dialog train classifier`."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_dialog.classifiers.training.config import ARCHITECTURES, LOSSES, ClassifierConfig, recipes
from safe_dialog.cli import adversary, retrain, rewrite, topics


def register(commands: Any) -> None:
    kinds = commands.add_parser("train", help="train a model").add_subparsers(
        required=True, metavar="WHAT"
    )
    parser = kinds.add_parser("classifier", help="an offence and stance classifier")
    add = parser.add_argument
    many = {"nargs": "+", "action": "extend"}
    add("--out", type=Path, required=True, metavar="DIR", help="the model folder to write")
    add("--work", type=Path, metavar="DIR", help="checkpoints, to resume from (default: OUT.run)")
    add("--recipe", choices=recipes(), help="start from these settings")
    add("--architecture", choices=ARCHITECTURES, help="default: attention")
    add("--base", metavar="MODEL", help="a Hugging Face name or a folder")
    add("--corpora", metavar="NAME[=ROWS]", help="default: toxichat, without --data", **many)
    add("--data", metavar="FILE", help="your own labelled files", **many)
    add("--redteam", type=Path, metavar="DIR", help="add these runs' findings", **many)
    add("--dev-data", metavar="FILE", help="default: 15%% of --data", **many)
    add("--loss", choices=LOSSES, help="the stance loss (default: cb-focal)")
    add(
        "--stance-weights",
        nargs=3,
        type=float,
        metavar="W",
        help="for wce: neutral, agree, disagree",
    )
    for name in ("epochs", "batch_tokens", "learning_rate", "seed"):
        default = getattr(ClassifierConfig, name)
        told = f"default: {default}, or the recipe's"
        add(f"--{name.replace('_', '-')}", type=type(default), metavar="N", help=told)
    add("--lora-layers", type=int, metavar="N", help="train only an adapter on the top N layers")
    add("--counterfactuals", action="store_true", default=None, help="add model-written replies")
    add("--init", metavar="MODEL", help="go on from a classifier, or a finished run's work folder")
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
    from safe_dialog.classifiers.training.run import train_classifier

    train_classifier(config, args.out, args.work, shlex.join(["safe-dialog", *args.argv]))
    print(f"Wrote {args.out}. Measure it with `safe-dialog eval --classifier {args.out}`.")
