"""`safe-dialog zoo`: list the named models, or describe one."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.errors import require_choice
from safe_dialog.zoo.card import card
from safe_dialog.zoo.manifest import CARD, Manifest
from safe_dialog.zoo.names import (
    BACKBONES,
    CLASSIFIERS,
    HELPERS,
    SELF_DIAGNOSIS,
    backbone_source,
    bundled_folder,
)


def register(commands: Any) -> None:
    parser = commands.add_parser("zoo", help="list the named models, or describe one")
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    lines = {name: f"{name:14} classifier  {summary}" for name, summary in CLASSIFIERS.items()}
    lines |= {
        name: f"{name:14} backbone    {e.checkpoint}: {e.summary}" for name, e in BACKBONES.items()
    }
    lines[SELF_DIAGNOSIS] = f"{SELF_DIAGNOSIS} classifier  asks a language model; needs no labels"
    lines |= {name: f"{name:14} helper      {summary}" for name, summary in HELPERS.items()}
    if args.name is None:
        print(*lines.values(), sep="\n")
        return
    require_choice("The model", args.name, lines)
    if args.name in CLASSIFIERS:
        print(card(Manifest.load(bundled_folder(args.name))))
        return
    print(lines[args.name])
    folder = bundled_folder(args.name) if args.name in HELPERS else Path(backbone_source(args.name))
    if folder.is_absolute():
        print("", (folder / CARD).read_text(encoding="utf-8"), sep="\n")
