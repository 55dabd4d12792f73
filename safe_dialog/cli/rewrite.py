"""`safe-dialog rewrite`: a civil version of each last turn."""

import argparse
from typing import Any

from safe_dialog.cli.files import add_file_flags, batches, cell, output
from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, add_policy_flags, policy_from_flags
from safe_dialog.terminal import printable
from safe_dialog.zoo.names import REWRITER


def register(commands: Any) -> None:
    parser = commands.add_parser("rewrite", help="a civil version of each last turn")
    add_file_flags(parser)
    add_policy_flags(parser, (*CLASSIFIER_OPTIONS, "rewriter"))
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from safe_dialog.mitigation.guard import Guard
    from safe_dialog.mitigation.rewriting.rewriter import Rewriter

    policy = policy_from_flags(vars(args))
    rewriter = Rewriter(policy.rewriter, Guard(policy=policy))
    if policy.rewriter != REWRITER:
        rewriter.load()  # So that a wrong name fails before any output.
    with output(args, f"{'id':10} {'':13} rewrite") as write:
        for batch in batches(args, 32):
            rewrites = rewriter.rewrite_many([row.turns[-1].text for row in batch])
            for row, new in zip(batch, rewrites, strict=True):
                record = {"id": row.id, "rewrite": new.text, "changed": new.changed}
                record |= {"civil": new.civil, "supported": new.verdict.supported}
                record["flagged"] = rewriter.guard.check([*row.texts[:-1], new.text]).flagged
                line = f"{cell(row.id, 10)} {_state(record):13} {printable(new.text)}"
                write(record, [line])


def _state(record: dict[str, Any]) -> str:
    if not record["supported"]:
        return "NOT ENGLISH"
    if record["flagged"]:
        return "STILL FLAGGED"
    if not record["civil"]:
        return "MAY BE RUDE"
    return "" if record["changed"] else "unchanged"
