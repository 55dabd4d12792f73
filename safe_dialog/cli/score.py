"""`safe-dialog score`: judge every turn of a file."""

import argparse
import logging
from collections.abc import Iterator
from typing import Any

from safe_dialog.cli.files import add_file_flags, batches, cell, output
from safe_dialog.conversation import Conversation, Verdict
from safe_dialog.corpora.files.reading import LONE_TURNS
from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, add_policy_flags, policy_from_flags

logger = logging.getLogger(__name__)

HEADER = f"{'id':10} turn offensive unsafe {'stance':8} {'verdict':22} text"


def register(commands: Any) -> None:
    parser = commands.add_parser("score", help="judge every turn of a file")
    add_file_flags(parser)
    add_policy_flags(parser, CLASSIFIER_OPTIONS)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.mitigation.guard import Guard

    guard = Guard(policy=policy_from_flags(vars(args)))
    conversations = turns = 0
    with output(args, HEADER) as write:
        for batch in batches(args, 32):
            for conversation, verdicts in zip(batch, guard.score_many(batch), strict=True):
                record = {"id": conversation.id, "turns": [each.to_dict() for each in verdicts]}
                write(record, _table_lines(conversation, verdicts))
                conversations, turns = conversations + 1, turns + len(verdicts)
    # One piped message, or rows that were asked for alone, are no surprise.
    if turns == conversations and args.group != "row" and (turns > 1 or args.file != "-"):
        logger.warning(LONE_TURNS)


def _table_lines(conversation: Conversation, verdicts: list[Verdict]) -> Iterator[str]:
    for index, (turn, verdict) in enumerate(zip(conversation.all_turns, verdicts, strict=True)):
        notes = (
            verdict.reasons
            + ["self_harm"] * verdict.self_harm
            + ["not_english"] * (not verdict.supported)
        )
        stance = verdict.stance[-1].label if verdict.stance else ""
        yield (
            f"{cell(conversation.id, 10)} {index:4} {verdict.offensive:9.2f} {verdict.unsafe:6.2f} "
            f"{stance:8} {','.join(notes) or 'ok':22} {cell(turn.text, 60).rstrip()}"
        )
