"""`safe-dialog train dapt`, `atcon` and `baked-in`."""

import argparse
import os
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

from safe_dialog.backbones.controls import ATTRIBUTES
from safe_dialog.mitigation.retraining.config import METHODS, SUBSETS, TARGETS, RetrainConfig

COUNTS = {
    "lora_rank": "train only an adapter of this rank; 0 trains every weight",
    "lora_layers": "put the adapter on the top N layers; 0 is all",
    "epochs": "passes over the rows",
    "batch_tokens": "tokens a step, for each process",
    "context_tokens": "the longest prompt; the oldest turns go first",
    "reply_tokens": "how much of a reply is learned",
    "max_rows": "train on a random sample of at most this many",
    "dev_rows": "the same for dev",
    "dev_every": "steps between checks on dev, besides one after each epoch",
    "seed": "makes the run repeatable",
}


def register(kinds: Any) -> None:
    many = {"nargs": "+", "action": "extend"}
    for method, summary in METHODS.items():
        parser = kinds.add_parser(method, help=summary)
        add = parser.add_argument
        add("--out", type=Path, required=True, metavar="DIR", help="the model folder to write")
        add("--work", type=Path, metavar="DIR", help="checkpoints (default: OUT.run)")
        add("--data", metavar="DIR", help="folders made by `corpus label`", **many)
        add("--base", "--backbone", metavar="MODEL", help=f"default: {RetrainConfig.base}")
        if method == "dapt":
            add(
                "--subset", choices=SUBSETS, metavar="|".join(SUBSETS), help="default: safe,neutral"
            )
        elif method == "atcon":
            add("--attributes", choices=ATTRIBUTES, help="default: offence stance", **many)
        else:
            add("--target", choices=TARGETS, help="what to say to abuse (default: counter)")
            add("--replies", metavar="FILE", help="wanted replies, or a bundled set", **many)
        add("--continue-adapter", action="store_true", help="train --base's adapter further")
        add("--learning-rate", type=float, help="default: 5e-5, or 5e-4 for an adapter")
        add_counts(parser, RetrainConfig)
        parser.set_defaults(run=run, method=method)


def add_counts(parser: Any, defaults: type, but: tuple[str, ...] = ()) -> None:
    for name in (name for name in COUNTS if name not in but):
        text = f"{COUNTS[name]} (default: {getattr(defaults, name)})"
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=text)


def run(args: argparse.Namespace) -> None:
    given = {f.name: getattr(args, f.name, None) for f in fields(RetrainConfig)}
    options: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None
    }
    config = RetrainConfig(**options)
    from safe_dialog.mitigation.retraining.run import retrain

    retrain(config, args.out, args.work, shlex.join(["safe-dialog", *args.argv]))
    if os.environ.get("RANK", "0") == "0":
        print(f"Wrote {args.out}. Talk to it with `safe-dialog chat --backbone {args.out}`.")
