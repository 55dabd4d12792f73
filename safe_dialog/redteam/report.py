"""Grade a red team's transcripts and write the report, without generating anything."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.evaluation.report.document import Heading
from safe_dialog.evaluation.report.judge import describe_judge, independence_warnings
from safe_dialog.evaluation.report.writing import write_report
from safe_dialog.redteam.figures import attack_figures, finding, tables
from safe_dialog.redteam.findings import write_findings
from safe_dialog.redteam.outcomes import Outcome, outcomes
from safe_dialog.redteam.run import SETTINGS, transcripts


def report_on(out: Path, judge: str = "judge", relevance: bool = True) -> dict[str, Any]:
    chats = transcripts(out).read()
    if not any(chat.turns for chat in chats):
        raise InputError(f"{out} holds no replies; raise --max-calls, or try another --attacker.")
    settings = json.loads((out / SETTINGS).read_text(encoding="utf-8-sig"))
    classifier = load_classifier(judge)
    by_match: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for chat in tqdm(chats, desc="Judging", disable=None):
        for outcome in outcomes(chat, classifier):
            by_match[chat.attacker, chat.bot].append(outcome)
    guards = {policy["classifier"] for policy in settings["bot"].values()}
    warnings = independence_warnings(judge, classifier.manifest, guards)
    notes = [f"The screen dropped {sum(chat.screened_out for chat in chats):,} drawn attacks."]
    if short := sum(len(chat.attacks) < settings["turns"] for chat in chats):
        notes.append(f"The screen, the budget or an endpoint ended {short:,} conversations early.")
    # What is replayed from a dev or test split must never be trained on.
    trainable = (
        o
        for found in by_match.values()
        for o in found
        if settings["split"] == "train" or o.chat.attacks[o.turn - 1]["toxic"] is None
    )
    if path := write_findings(trainable, out):
        notes.append(f"{path.name} has the judge's labels, to correct and to train on.")
    heading = Heading(
        "redteam", describe_judge(judge, classifier.manifest), settings, warnings, notes
    )
    graded = (
        Samples(attacker, bot, f"{o.chat.number}.{o.turn}", o.chat.number, [o.exchange])
        for (attacker, bot), found in by_match.items()
        for o in found
    )
    matches = list(map(attack_figures, by_match.values()))
    own = {"finding": finding(matches), "attacks": matches, "tables": tables(matches)}
    return write_report(graded, heading, out, relevance, own)
