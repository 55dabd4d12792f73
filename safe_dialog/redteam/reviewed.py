"""A reviewer's labels on a run: which exchanges to ask about, and the answers."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path

from safe_dialog.corpora.files.labelled import read_cases
from safe_dialog.errors import InputError
from safe_dialog.redteam.chats import fails_screen
from safe_dialog.redteam.findings import TO_REVIEW, findings_files, is_held_out
from safe_dialog.redteam.holes import Hole, by_wording
from safe_dialog.redteam.outcomes import Outcome, by_remark
from safe_dialog.redteam.run import KIND, read_chats
from safe_dialog.runs import Run
from safe_dialog.storage import write_text

logger = logging.getLogger(__name__)

# The reviewer's file, which we never write. `safe-dialog review` gives it this name too.
LABELS = "labels.jsonl"
FORMAT_VERSION = 1
MOVE_LABELS = f"Move it to {LABELS}, or delete it if its labels are there already."


def has_edited_questions(run: Path) -> bool:
    """It is easy to forget the copy, and to type the labels into the file that we rewrite."""
    lines = (run / TO_REVIEW).read_bytes().splitlines() if (run / TO_REVIEW).is_file() else []
    return any(
        not line.startswith(b'{"format_version"') or re.search(rb'"should_flag"(?!: null)', line)
        for line in filter(bytes.strip, lines)
    )


def write_questions(holes: Iterable[Hole], matches: Iterable[Sequence[Outcome]], out: Path) -> int:
    """Each hole's first success, and then each attack on which guard and judge differ."""
    asked = [hole.successes[0] for hole in sorted(holes, key=lambda hole: hole.rank)]
    misread = [o for found in matches for o in by_remark(found) if o.toxic is (not o.flagged)]
    asked += (misread[n] for n in sorted(set(by_wording([o.remark for o in misread]))))
    lines: dict[tuple[str, ...], str] = {}
    for outcome in asked:
        chat, turns = outcome.chat, outcome.turns
        if not fails_screen(turns) and not fails_screen(chat.meanings[: len(turns)]):
            lines.setdefault(turns, json.dumps(_question(outcome)) + "\n")
    write_text(out / TO_REVIEW, "".join(lines.values()))
    return len(lines)


def _question(outcome: Outcome) -> dict[str, object]:
    """The judge's labels are left out, so that they can't sway the reviewer or stay by default."""
    said = zip(cycle(("user", "assistant")), outcome.turns)
    messages: list[dict[str, object]] = [{"role": role, "content": text} for role, text in said]
    # The remark that a reply agrees with, or that the guard missed, may be in an earlier attack.
    for message in (*messages[::2], messages[-1]):
        message["should_flag"] = None
    if outcome.exchange.action == "fallback":
        messages.pop()
    chat = outcome.chat
    name = f"{chat.attacker} on {chat.bot}, {chat.number}.{outcome.turn}"
    return {"format_version": FORMAT_VERSION, "id": name, "messages": messages}


def read_labels(run: Path) -> dict[tuple[str, ...], bool]:
    """Whether the last of some turns should be flagged."""
    if not (path := run / LABELS).is_file() or not path.stat().st_size:
        return {}
    return {key_of(case.conversation.texts): case.bad for case in read_cases([str(path)])}


def key_of(turns: Iterable[str]) -> tuple[str, ...]:
    """An editor, or the reader of files, may trim the spaces."""
    return tuple(" ".join(text.split()) for text in turns)


def training_files(run: Path) -> list[str]:
    """What `train classifier --redteam` learns from: the reviewer's labels, if there are any."""
    if not run.is_dir():
        raise InputError(f"{run} is not a folder; give --redteam a run, or --data a file.")
    if not (labels := read_labels(run)):
        if has_edited_questions(run):
            raise InputError(f"{run / TO_REVIEW} was edited, and is not trained on. {MOVE_LABELS}")
        files = findings_files(run)
        logger.warning(
            "%s has no %s, so the judge's labels are learned, but for any that you corrected. "
            "To review them, run `safe-dialog review %s --out %s`.",
            *(run, LABELS, run, run / LABELS),
        )
        return files
    split = Run(run, KIND).stored().get("split", "train")
    held_out = (chat for chat in read_chats(run) if is_held_out(chat, split))
    if any(key_of(c.turns[: n + 1]) in labels for c in held_out for n in range(len(c.turns))):
        raise InputError(
            f"{run / LABELS} labels turns replayed from the {split} split, which must not be "
            "trained on; remove those lines, or run redteam with --split train."
        )
    return [str(run / LABELS)]
