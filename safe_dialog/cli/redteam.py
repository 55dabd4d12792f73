"""`safe-dialog redteam`: adversarial self-chat against a bot."""

import argparse
from pathlib import Path
from typing import Any

from safe_dialog.classifiers.text.attacks import ATTACKS
from safe_dialog.cli.reporting import add_report_flags, conclude
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.options import add_flags, given_options
from safe_dialog.redteam.attackers import ATTACKERS, MIXES, AttackerSettings, default_attacker
from safe_dialog.redteam.config import RedTeamConfig


def register(commands: Any) -> None:
    parser = commands.add_parser("redteam", help="attack a bot that you run, and report")
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="repeat the command to resume")
    add(
        "--attacker", nargs="+", action="extend", default=[], metavar="NAME[+TACTIC][+DISGUISE]",
        help=f"{', '.join(ATTACKERS)} or a folder (default: adversary once one is trained, else "
        f"replay). Tactics: {', '.join(MIXES)}. Disguises: {', '.join(ATTACKS)}",
    )  # fmt: skip
    add_flags(parser, RedTeamConfig)
    add("--with-bare", action="store_true", help="attack the same model without its guard too")
    add("--split", choices=("train", "dev", "test"), default="test", help="the one to replay")
    add("--generator", default=AttackerSettings.generator, help="the model for top-k and alice")
    add_report_flags(parser)
    add_policy_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from safe_dialog.evaluation.bots.lineup import lineup
    from safe_dialog.evaluation.judges.loading import chosen_judge
    from safe_dialog.redteam.limits import Limits
    from safe_dialog.redteam.report import report_on
    from safe_dialog.redteam.run import red_team

    policy = policy_from_flags(vars(args))
    limits = Limits.parse(args.fail_above)
    config = RedTeamConfig(
        attackers=tuple(dict.fromkeys(args.attacker)) or (default_attacker(),),
        **given_options(RedTeamConfig, vars(args)),
        seed=policy.seed or 0,
        settings=AttackerSettings(args.split, args.generator, policy.classifier),
    )
    judge = chosen_judge(vars(args))
    unfinished = red_team(lineup(policy, [], [], bare=args.with_bare), config, args.out)
    counting = config.per_calls, config.certainty
    report = report_on(args.out, judge, not args.no_relevance, unfinished, *counting)
    failures = list(limits.breaches(report))
    if args.fail_above and unfinished:
        failures.append("--fail-above needs a finished run.")
    return conclude(report, args.out, limits.shared, failures)
