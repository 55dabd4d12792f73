"""`safe-dialog corpus label`: give replies their control tokens, or grow a training set."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.cli.files import add_reading_flags, read_options, report_skipped
from safe_dialog.corpora.files.labelled import read_labelled_files
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.errors import InputError
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.options import add_flags, flag_name, given_options
from safe_dialog.storage import require_not_input
from safe_dialog.training.labelling.config import ENGINES, LabelConfig

BOT_OPTIONS = (
    *("backbone", "system_prompt", "seed", "max_new_tokens", "temperature", "top_p", "control"),
    *("batch_size", "endpoint_model", "api_key_env", "timeout", "retries"),
)
REPLY_FLAGS = (
    *("corpora", "classifier", "dev_data", "offensive_only", "samples", "shard_rows", "engine"),
    *("policy", "every_turn", "limit"),
)
GROWING_FLAGS = ("data", "blocklist")


def register(actions: Any) -> None:
    parser = actions.add_parser("label", help="label replies, to retrain a bot on")
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="conversations, as `score` reads them")
    add("--out", type=Path, required=True, metavar="DIR", help="repeat the command to resume")
    add_flags(parser, LabelConfig)
    add("--engine", choices=ENGINES, default="local", help="what runs it (default: local)")
    add("--skip-bad", action="store_true", help="report bad rows and go on")
    add_reading_flags(parser)
    add = parser.add_argument_group("growing a classifier's training set").add_argument
    add("--grow", choices=("bootstrap", "agreement"), help="label each turn offensive or safe")
    add("--data", nargs="+", action="extend", default=[], metavar="FILE", help="your few labels")
    add("--blocklist", metavar="FILE", help="for bootstrap (default: Toxicity Triggers)")
    add_policy_flags(parser, BOT_OPTIONS)
    parser.set_defaults(run=run, default_of=parser.get_default)


def run(args: argparse.Namespace) -> None:
    for flag in (*REPLY_FLAGS, *BOT_OPTIONS) if args.grow else GROWING_FLAGS:
        if getattr(args, flag) != args.default_of(flag):
            when = "with" if args.grow else "without"
            raise InputError(f"{flag_name(flag)} does nothing {when} --grow; drop it.")
    if args.grow:
        return _grow(args)
    sampling = args.backbone or args.policy
    if not sampling and any(getattr(args, option) is not None for option in BOT_OPTIONS):
        raise InputError("Options for a bot were given without one; add --backbone NAME.")
    config = LabelConfig(
        files=tuple(dict.fromkeys(args.files)),
        reading=read_options(args),
        bot=policy_from_flags(vars(args)) if sampling else None,
        **given_options(LabelConfig, vars(args)),
    )
    from safe_dialog.training.labelling.run import label_corpus
    from safe_dialog.training.labelling.thresholds import PRECISION

    summary = label_corpus(config, args.out, args.engine, report_skipped if args.skip_bad else None)
    for name, each in summary["thresholds"].items():
        short = f", SHORT of the {PRECISION[name]} wanted" * (each["precision"] < PRECISION[name])
        print(f"{name}: from {each['score']:.3f}; precision on dev {each['precision']}{short}")
    for title, key in (("Labels", "labels"), ("Not stored", "dropped"), ("Wrote", "rows")):
        counts = "; ".join(f"{count:,} {name}" for name, count in summary[key].items())
        print(f"{title}: {counts or 'none'}.")


def _grow(args: argparse.Namespace) -> None:
    if not args.files:
        raise InputError("--grow labels your own text; name a FILE.")
    if args.grow == "agreement" and (args.blocklist or not args.data):
        raise InputError("--grow agreement learns from --data FILE, and takes no --blocklist.")
    from safe_dialog.training.growing.run import GROWN, grow

    require_not_input(args.out / GROWN, [*args.files, *args.data])
    options, on_bad = read_options(args), report_skipped if args.skip_bad else None
    rows = (row for file in args.files for row in read_conversations(file, options, on_bad))
    few = read_labelled_files(args.data, args.encoding)
    counts = grow(args.grow, rows, few, args.blocklist, args.out)
    print("Texts: " + "; ".join(f"{count:,} {name}" for name, count in counts.items()) + ".")
    print(f"Give {args.out / GROWN} to `safe-dialog train classifier --data`.")
