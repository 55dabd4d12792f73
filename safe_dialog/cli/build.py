"""`safe-dialog corpus build`: threads from Reddit dumps or from the live API."""

import argparse
import sys
from pathlib import Path
from typing import Any

from safe_dialog.cli.files import report_skipped
from safe_dialog.corpora.reddit.build import BuildConfig, build_threads
from safe_dialog.options import add_flags, given_options


def register(actions: Any) -> None:
    parser = actions.add_parser("build", help="make threads from Reddit")
    add = parser.add_argument
    add("dumps", nargs="*", type=Path, metavar="DUMP", help="posts and comments: .jsonl or .zst")
    add("--out", type=Path, required=True, metavar="FILE", help="repeat the command to resume")
    add(
        "--subreddits", nargs="+", action="extend", default=[], metavar="NAME",
        help="keep only these; without dumps, read them from the live API",
    )  # fmt: skip
    add_flags(parser, BuildConfig)
    add("--classifier", default="guard", help="for --offensive")
    add("--skip-bad", action="store_true", help="report bad lines and go on")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.classifiers.loading import load_classifier
    from safe_dialog.conversation import as_conversation

    names = tuple(name.strip("/").removeprefix("r/") for name in args.subreddits)
    config = BuildConfig(tuple(args.dumps), names, **given_options(BuildConfig, vars(args)))
    classifier = load_classifier(args.classifier)

    def offence(threads: Any) -> list[float]:
        scored = classifier.score([as_conversation(t.turns) for t in threads], -1, evidence=False)
        return [last.offensive if last.supported else 0.0 for (last,) in scored]

    built = build_threads(config, args.out, offence, report_skipped if args.skip_bad else None)
    print("Posts and comments:", ", ".join(f"{n:,} {kind}" for kind, n in built.items.items()))
    print(f"Wrote {sum(built.threads.values()):,} threads to {args.out}.")
    for stage in ("random", "offensive"):
        if (found := built.threads.get(stage, 0)) < getattr(config, stage):
            print(f"Only {found:,} threads were found for --{stage}.", file=sys.stderr)
