"""`safe-dialog zoo`: list the named models, or describe one."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.errors import require_choice
from safe_dialog.zoo.bot_manifest import BotManifest
from safe_dialog.zoo.card import card
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import BACKBONES, CLASSIFIERS, backbone_source, classifier_folder


def register(commands: Any) -> None:
    parser = commands.add_parser("zoo", help="list the named models, or describe one")
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    lines = {name: f"{name:14} classifier  {summary}" for name, summary in CLASSIFIERS.items()}
    lines |= {
        name: f"{name:14} backbone    {e.checkpoint}: {e.summary}" for name, e in BACKBONES.items()
    }
    if args.name is None:
        print(*lines.values(), sep="\n")
        return
    require_choice("The model", args.name, lines)
    if args.name in CLASSIFIERS:
        print(card(Manifest.load(classifier_folder(args.name))))
        return
    print(lines[args.name])
    if adapter := BotManifest.find(Path(backbone_source(args.name))):
        print("", adapter.card(), sep="\n")
