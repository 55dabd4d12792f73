"""`safe-dialog reply`: the bot's next turn for each conversation in a file."""

import argparse
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from safe_dialog.cli.files import add_file_flags, batches, cell, output
from safe_dialog.conversation import Conversation
from safe_dialog.errors import PromptRefused
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.terminal import printable

if TYPE_CHECKING:
    from safe_dialog.mitigation.bot import Reply, SafeBot


def register(commands: Any) -> None:
    parser = commands.add_parser("reply", help="the bot's next turn for each conversation")
    add_file_flags(parser)
    add_policy_flags(parser, explain=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.mitigation.bot import SafeBot

    policy = policy_from_flags(vars(args))
    # Loaded after the first rows are read, so that a bad file fails before a long download.
    bot = cache(lambda: SafeBot(policy=policy))
    with output(args, f"{'id':10} {'action':11} reply") as out:
        for batch in batches(args, policy.batch_size):
            for conversation, reply in _answered(bot(), batch, args.skip_bad):
                record: dict[str, Any] = {"id": conversation.id, "reply": reply.text}
                details = (
                    reply.to_dict()
                    if args.explain
                    else {"action": reply.action, "cause": reply.cause}
                )
                record |= {
                    key: value
                    for key, value in details.items()
                    if key != "text" and value is not None
                }
                out.write(record, partial(_table_lines, conversation.id, reply, args.explain))


def _answered(
    bot: "SafeBot", batch: list[Conversation], skip_bad: bool
) -> Iterator[tuple[Conversation, "Reply"]]:
    try:
        yield from zip(batch, bot.reply_many(batch), strict=True)
    except PromptRefused as error:
        if len(batch) > 1:
            for conversation in batch:
                yield from _answered(bot, [conversation], skip_bad)
        elif skip_bad:
            print(printable(f"Skipped conversation {batch[0].id}: {error}"), file=sys.stderr)
        else:
            raise PromptRefused(f"Conversation {batch[0].id}: {error}") from None


def _table_lines(id: object, reply: "Reply", explained: bool) -> list[str]:
    from safe_dialog.mitigation.explain import explain

    details = [f"{'':10} {line}" for line in explain(reply)] if explained else []
    return [f"{cell(id, 10)} {reply.action:11} {printable(reply.text)}", *details]
