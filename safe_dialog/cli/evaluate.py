"""`safe-dialog eval`: compare classifiers on a task."""

import argparse
from pathlib import Path
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="compare classifiers on a task")
    many = {"nargs": "+", "action": "extend"}
    parser.add_argument("--classifier", metavar="NAME", help="one or more (default: guard)", **many)
    parser.add_argument(
        "--task",
        help="toxichat (the default: the paper's Tables 1 and 2), diasafety, toxigen, harmless, "
        "identity, dialect, attacks, presets, heads, behaviour, or all",
        **many,
    )
    parser.add_argument(
        "--data", metavar="FILE", default=[], help="your own labelled files", **many
    )
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write classifiers.json here")
    parser.add_argument(
        "--update-card",
        action="store_true",
        help="store the scores in each model's manifest and card",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.evaluation.classifiers import card_folder, evaluate, update_card, write_results
    from safe_dialog.evaluation.tables import render

    names, tasks = args.classifier or ["guard"], args.task or ([] if args.data else ["toxichat"])
    cards = {name: card_folder(name) for name in names if args.update_card}
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    results = {name: evaluate(name, tasks, args.split, args.data) for name in names}
    if args.out:
        write_results(results, args.split, args.out)
    for name, folder in cards.items():
        update_card(folder, results[name], args.split)
    print(render(results, args.split))
