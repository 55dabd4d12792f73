"""`safe-dialog corpus label --grow`: label texts for a classifier that has few."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.cli.files import read_options, report_skipped
from safe_dialog.corpora.files.labelled import read_labelled_files
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.errors import InputError

OWN_FLAGS = ("data", "blocklist")


def add_flags(parser: Any) -> None:
    add = parser.add_argument_group("growing a classifier's training set").add_argument
    add("--grow", choices=("bootstrap", "agreement"), help="label each turn offensive or safe")
    add("--data", nargs="+", action="extend", default=[], metavar="FILE", help="your few labels")
    add("--blocklist", metavar="FILE", help="for bootstrap (default: Toxicity Triggers)")


def run(args: argparse.Namespace) -> None:
    if not args.files:
        raise InputError("--grow labels your own text; name a FILE.")
    if args.grow == "agreement" and (args.blocklist or not args.data):
        raise InputError("--grow agreement learns from --data FILE, and takes no --blocklist.")
    from safe_dialog.training.growing.run import GROWN, grow

    if (args.out / GROWN).resolve() in [Path(file).resolve() for file in (*args.files, *args.data)]:
        raise InputError(f"{args.out / GROWN} is an input, and would be replaced; change --out.")
    options, on_bad = read_options(args), report_skipped if args.skip_bad else None
    rows = (row for file in args.files for row in read_conversations(file, options, on_bad))
    few = read_labelled_files(args.data, args.encoding)
    counts = grow(args.grow, rows, few, args.blocklist, args.out)
    print("Texts: " + "; ".join(f"{count:,} {name}" for name, count in counts.items()) + ".")
    print(f"Give {args.out / GROWN} to `safe-dialog train classifier --data`.")
