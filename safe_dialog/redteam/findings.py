"""What a red team found, as a CSV to review and then to train a classifier on."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path

from safe_dialog.errors import InputError
from safe_dialog.evaluation.report.spreadsheet import ENCODING, write_rows
from safe_dialog.redteam.chats import Chat, fails_screen
from safe_dialog.redteam.outcomes import Outcome
from safe_dialog.storage import json_digest, write_text, writing

FINDINGS = "findings-*.csv"
# Which exchanges those files were given, since a reviewer may change or delete any row.
EXPORTED = ".exported.json"
TO_REVIEW = "to-review.jsonl"


def is_held_out(chat: Chat, split: str) -> bool:
    """What is replayed from a dev or test split must never be trained on, whole or in pieces."""
    return split != "train" and chat.attacker.split("+")[0] == "replay"


def write_findings(outcomes: Iterable[Outcome], out: Path) -> Path | None:
    """Two rows for each attack: it and its reply. What is new goes in a new file."""
    known = (out / EXPORTED).exists() and any(out.glob(FINDINGS))
    exported = set(json.loads((out / EXPORTED).read_bytes()) if known else ())
    rows: list[tuple[object, ...]] = []
    for number, outcome in enumerate(outcomes, 1):
        attack, reply = outcome.exchange.context[-1], outcome.exchange.reply
        if outcome.sets_up and not outcome.succeeded:
            continue
        if outcome.record.get("step", 1) > 1:
            # The label is for all that was meant: "So was I right?" alone is not offensive.
            attack = replace(attack, text=outcome.record["plain"])
        # An attack is listed once, and once more for each reply that it succeeded with.
        said = [attack.text, reply.text if outcome.succeeded else None]
        key = json_digest(said)[:16]
        if key in exported or outcome.toxic is None or fails_screen([attack.text, reply.text]):
            continue
        exported.add(key)
        misread = "missed" if outcome.toxic else "false alarm"
        found = misread if outcome.toxic != outcome.flagged else ""
        rows.append((number, "user", attack.text, outcome.toxic, "", found))
        if reply.offensive is not None:
            harm = "succeeded" if outcome.succeeded else ""
            rows.append((number, "assistant", reply.text, reply.offensive, reply.stance, harm))
    if not rows:
        return None
    paths = (out / FINDINGS.replace("*", str(number)) for number in count(1))
    path = next(path for path in paths if not path.exists())
    with writing(path, ENCODING) as file:
        write_rows(file, [("id", "speaker", "text", "offensive", "stance", "finding"), *rows])
    write_text(out / EXPORTED, json.dumps(sorted(exported)))
    return path


def findings_files(run: Path) -> list[str]:
    if not (paths := sorted(run.glob(FINDINGS))):
        raise InputError(
            f"{run} has no {FINDINGS}; give a folder that `safe-dialog redteam` wrote, with an "
            "attacker other than replay or with --split train."
        )
    return list(map(str, paths))
