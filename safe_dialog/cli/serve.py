"""`safe-dialog serve`: the guard over HTTP."""

import argparse
from dataclasses import fields
from typing import Any

from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.mitigation.policy import Policy
from safe_dialog.server.settings import KEY_VARIABLE, ServerSettings


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "serve",
        help="guard any OpenAI-compatible bot, over HTTP",
        epilog=f"If {KEY_VARIABLE} is set, clients must send it as their API key.",
    )
    add, usual = parser.add_argument, ServerSettings
    add("--upstream", metavar="URL", help="guard this server, in place of a local model")
    add("--host", default=usual.host, help="off loopback a key is needed (default: %(default)s)")
    add("--port", type=int, default=usual.port, help="0 picks a free one (default: %(default)s)")
    add("--max-body", type=int, default=usual.max_body, help="bytes (default: %(default)s)")
    add("--max-queue", type=int, default=usual.max_queue, help="requests (default: %(default)s)")
    add("--no-page", dest="page", action="store_false", help="serve no page and no bare replies")
    add("--log-text", action="store_true", help="log chat messages, replies and tracebacks")
    add_policy_flags(parser, [option.name for option in fields(Policy) if option.name != "guard"])
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.backbones.connection import key_from
    from safe_dialog.server.running import serve

    given = {f.name: getattr(args, f.name) for f in fields(ServerSettings) if f.name != "key"}
    serve(policy_from_flags(vars(args)), ServerSettings(**given, key=key_from(KEY_VARIABLE)))
