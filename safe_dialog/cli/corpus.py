"""`safe-dialog corpus fetch`: download public corpora into the cache."""

import argparse
import os
from typing import Any

from safe_dialog.cli import build, label
from safe_dialog.corpora.catalog import catalog
from safe_dialog.corpora.fetch import fetch


def register(commands: Any) -> None:
    actions = commands.add_parser("corpus", help="fetch, build or label a corpus").add_subparsers(
        required=True, metavar="ACTION"
    )
    parser = actions.add_parser("fetch", help="download corpora and check them")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(catalog())}"
    )
    parser.set_defaults(run=run)
    build.register(actions)
    label.register(actions)


def run(args: argparse.Namespace) -> None:
    for name in args.names or catalog():
        folder = os.path.commonpath([path.parent for path in fetch(name)])
        print(f"{name} ({catalog()[name].licence}): {folder}")
