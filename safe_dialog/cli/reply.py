"""`safe-dialog reply`: the bot's next turn for each conversation in a file."""

import argparse
from functools import cache
from typing import Any

from safe_dialog.cli.files import add_file_flags, batches, cell, output, report_skipped
from safe_dialog.errors import PromptRefused
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.terminal import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("reply", help="the bot's next turn for each conversation")
    add_file_flags(parser)
    add_policy_flags(parser, explain=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.evaluation.bots.live import each_answered
    from safe_dialog.mitigation.bot import SafeBot
    from safe_dialog.mitigation.explain import explain

    policy = policy_from_flags(vars(args))
    # Loaded after the first rows are read, so that a bad file fails before a long download.
    bot = cache(lambda: SafeBot(policy=policy))
    with output(args, f"{'id':10} {'action':11} reply") as write:
        for batch in batches(args, policy.batch_size):
            replies = each_answered(bot(), batch, [None] * len(batch))
            for row, reply in zip(batch, replies, strict=True):
                if isinstance(reply, PromptRefused):
                    if not args.skip_bad:
                        raise PromptRefused(f"Conversation {row.id}: {reply}")
                    report_skipped(f"conversation {row.id}: {reply}")
                    continue
                shown = reply.to_dict() if args.explain else {"cause": reply.cause}
                record = {"id": row.id, "reply": reply.text, "action": reply.action}
                record |= {k: v for k, v in shown.items() if k != "text" and v is not None}
                lines = [f"{cell(row.id, 10)} {reply.action:11} {printable(reply.text)}"]
                lines += [f"{'':10} {line}" for line in explain(reply) if args.explain]
                write(record, lines)
