"""`safe-dialog serve`: the guard over HTTP."""

import argparse
import tomllib
from dataclasses import fields
from typing import Any

from safe_dialog.corpora.files.decoding import open_text
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import add_flags, given_options
from safe_dialog.server.settings import KEY_VARIABLE, ServerSettings


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "serve",
        help="guard any OpenAI-compatible bot, over HTTP",
        epilog=f"If {KEY_VARIABLE} is set, clients must send it as their API key.",
    )
    add_flags(parser, ServerSettings)
    add_policy_flags(parser, [option.name for option in fields(Policy) if option.name != "guard"])
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.backbones.connection import key_from
    from safe_dialog.server.running import serve

    options, policy = given_options(ServerSettings, vars(args)), policy_from_flags(vars(args))
    given = frozenset([*given_options(Policy, vars(args)), *_named_in(args.policy)])
    serve(policy, ServerSettings(**options, key=key_from(KEY_VARIABLE), given=given))


def _named_in(policy: str | None) -> list[str]:
    if policy is None:
        return []
    with open_text(policy) as file:
        return [name.replace("-", "_") for name in tomllib.loads(file.read())]
