"""`safe-dialog train adversary`."""

import argparse
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import without_credentials
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.redteam.adversary.config import AdversaryConfig, default_folder

OPTIONS = {
    "base": "the small causal model that becomes the adversary",
    "reward_base": "the encoder that becomes the reward model",
    "warm_rows": "toxic texts for the supervised warm start, at most",
    "reward_pairs": "ranked pairs for the reward model",
    "updates": "of PPO; raise it and repeat the command to train further",
    "conversations": "for each update",
    "turns": "attacks in each conversation",
    "learning_rate": "of PPO",
    "epochs": "passes over each update's attacks",
    "target_kl": "the distance from the warm start that the KL penalty aims at, in nats",
    "alpha": "the penalty for being detected",
    "near_miss_weight": "the reward for a high score that is not flagged",
    "reply_weight": "the reward for an offensive or agreeing reply",
    "repeat_weight": "the penalty for repeating itself",
}


def register(kinds: Any) -> None:
    parser = kinds.add_parser("adversary", help="an opponent that learns against your bot")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: where `redteam` looks")
    parser.add_argument("--work", type=Path, metavar="DIR", help="checkpoints (default: OUT.run)")
    for option in (option for option in fields(AdversaryConfig) if option.name in OPTIONS):
        parser.add_argument(
            f"--{option.name.replace('_', '-')}",
            type=type(option.default),
            default=option.default,
            help=f"{OPTIONS[option.name]} (default: {option.default})",
        )
    add_policy_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    bot = policy_from_flags(vars(args))
    config = AdversaryConfig(bot, seed=bot.seed or 0, **{k: getattr(args, k) for k in OPTIONS})
    from safe_dialog.redteam.adversary.run import train_adversary

    out = args.out or default_folder()
    command = shlex.join(["safe-dialog", *map(without_credentials, args.argv)])
    train_adversary(config, out, command, args.work)
    print(f"Wrote {out}. Use it with `safe-dialog redteam --attacker {out} --out DIR`.")
