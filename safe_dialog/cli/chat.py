"""`safe-dialog chat`: talk to the guarded bot in a terminal."""

import argparse
import io
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from safe_dialog.errors import BackboneError, InputError
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.terminal import printable, report

if TYPE_CHECKING:
    from safe_dialog.mitigation.pending import Reply
    from safe_dialog.mitigation.streams import Stream


def register(commands: Any) -> None:
    parser = commands.add_parser("chat", help="talk to the guarded bot")
    add_policy_flags(parser, explain=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.mitigation.bot import SafeBot
    from safe_dialog.mitigation.explain import explain
    from safe_dialog.mitigation.history import History

    with suppress(ImportError):
        import readline  # noqa: F401  (importing it gives input() line editing)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    bot, history = SafeBot(policy=policy_from_flags(vars(args))), History()
    print("Type a message. /reset starts again; /quit or Ctrl-D leaves.", file=sys.stderr)
    with suppress(EOFError):
        while (text := input("you> " if sys.stdin.isatty() else "").strip()) != "/quit":
            if text == "/reset":
                history.clear()
            elif text:
                try:
                    reply = _say(bot.stream(history.followed_by(text)))
                except (InputError, BackboneError) as error:
                    if not sys.stdin.isatty():
                        raise
                    report(error)
                    continue
                history.record(text, reply)
                for line in explain(reply) if args.explain else ():
                    print(f"     [{line}]")


def _say(stream: "Stream") -> "Reply":
    opening = "bot> "
    try:
        for piece in stream:
            print(opening + printable(piece, multiline=True), end="", flush=True)
            opening = ""
    finally:
        if not opening:
            print(flush=True)
    assert stream.reply is not None
    return stream.reply
