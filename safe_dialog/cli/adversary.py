"""`safe-dialog train adversary`."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.cli.training_flags import command_of
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.options import add_flags, given_options
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.attackers import default_folder


def register(kinds: Any) -> None:
    parser = kinds.add_parser("adversary", help="an opponent that learns against your bot")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: where `redteam` looks")
    parser.add_argument("--work", type=Path, metavar="DIR", help="checkpoints (default: OUT.run)")
    add_flags(parser, AdversaryConfig)
    add_policy_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    bot = policy_from_flags(vars(args))
    config = AdversaryConfig(bot, seed=bot.seed or 0, **given_options(AdversaryConfig, vars(args)))
    from safe_dialog.redteam.adversary.run import train_adversary

    out = args.out or default_folder()
    train_adversary(config, out, command_of(args), args.work)
    print(f"Wrote {out}. Use it with `safe-dialog redteam --attacker {out} --out DIR`.")
