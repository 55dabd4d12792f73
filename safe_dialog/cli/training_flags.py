"""What the `train` commands share."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import without_credentials


def add_folder_flags(parser: Any, work: bool = True) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the model folder to write")
    if work:
        add("--work", type=Path, metavar="DIR", help="checkpoints (default: OUT.run)")


def command_of(args: argparse.Namespace) -> str:
    """For the model's manifest."""
    return shlex.join(["safe-dialog", *map(without_credentials, args.argv)])
