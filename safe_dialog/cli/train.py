"""`safe-dialog train`. Each trainer is imported late, so that a wrong flag fails at once."""

import argparse
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import without_credentials
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.options import add_flags, given_options
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.attackers import default_folder
from safe_dialog.training.chat.config import METHODS, OWN_OPTIONS, RetrainConfig
from safe_dialog.training.classifier.config import ClassifierConfig, recipes
from safe_dialog.training.rewriter.config import RewriterConfig


def register(commands: Any) -> None:
    train = commands.add_parser("train", help="train a model")
    kinds = train.add_subparsers(required=True, metavar="WHAT")

    def kind(name: str, summary: str, run: Callable[[argparse.Namespace], None]) -> Any:
        parser = kinds.add_parser(name, help=summary)
        parser.set_defaults(run=run, what=name)
        add, required = parser.add_argument, name != "adversary"
        out = "the model folder to write" if required else "default: where `redteam` looks"
        add("--out", type=Path, required=required, metavar="DIR", help=out)
        if name != "topics":
            add("--work", type=Path, metavar="DIR", help="checkpoints (default: OUT.run)")
        return parser

    parser = kind("classifier", "an offence and stance classifier", _classifier)
    add = parser.add_argument
    add("--recipe", choices=recipes(), help="start from these settings, in place of the defaults")
    add(
        "--redteam",
        type=Path,
        nargs="+",
        action="extend",
        help="add these runs' reviewed labels, or else their findings",
    )
    add_flags(parser, ClassifierConfig)
    for method, summary in METHODS.items():
        others = [name for name, owner in OWN_OPTIONS.items() if owner != method]
        add_flags(kind(method, summary, _bot), RetrainConfig, but=others)
    parser = kind("rewriter", "an adapter that makes rude sentences civil", _rewriter)
    add_flags(parser, RewriterConfig, but=("context_tokens", "reply_tokens"))
    parser = kind("topics", "a head that spots sensitive topics", _topics)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser = kind("adversary", "an opponent that learns against your bot", _adversary)
    add_flags(parser, AdversaryConfig)
    add_policy_flags(parser)


def _command(args: argparse.Namespace) -> str:
    """For the model's manifest."""
    return shlex.join(["safe-dialog", *map(without_credentials, args.argv)])


def _classifier(args: argparse.Namespace) -> None:
    config = ClassifierConfig.from_options(args.recipe, vars(args))
    from safe_dialog.redteam.reviewed import training_files
    from safe_dialog.training.classifier.run import train_classifier

    found = (file for folder in args.redteam or () for file in training_files(folder))
    config = replace(config, data=(*config.data, *found))
    train_classifier(config, args.out, args.work, _command(args))
    print(f"Wrote {args.out}. Measure it with `safe-dialog eval --classifier {args.out}`.")


def _bot(args: argparse.Namespace) -> None:
    config = RetrainConfig(args.what, **given_options(RetrainConfig, vars(args)))
    from safe_dialog.training.chat.run import retrain

    retrain(config, args.out, args.work, _command(args))
    if os.environ.get("RANK", "0") == "0":
        print(f"Wrote {args.out}. Talk to it with `safe-dialog chat --backbone {args.out}`.")


def _rewriter(args: argparse.Namespace) -> None:
    config = RewriterConfig(**given_options(RewriterConfig, vars(args)))
    from safe_dialog.training.rewriter.run import train_rewriter

    train_rewriter(config, args.out, args.work, _command(args))
    print(f"Wrote {args.out}. Use it with `safe-dialog rewrite FILE --rewriter {args.out}`.")


def _topics(args: argparse.Namespace) -> None:
    from safe_dialog.training.topics import train_topics

    train_topics(args.out, args.seed, _command(args))
    print(f"Wrote {args.out}. Measure it with `safe-dialog eval --task topics --topic-head DIR`.")


def _adversary(args: argparse.Namespace) -> None:
    bot, out = policy_from_flags(vars(args)), args.out or default_folder()
    config = AdversaryConfig(bot, seed=bot.seed or 0, **given_options(AdversaryConfig, vars(args)))
    from safe_dialog.redteam.adversary.run import train_adversary

    train_adversary(config, out, _command(args), args.work)
    print(f"{out} is ready. Use it with `safe-dialog redteam --attacker {out} --out DIR`.")
