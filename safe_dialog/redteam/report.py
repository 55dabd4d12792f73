"""Grade a red team's transcripts and write the report, without generating anything."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.evaluation.bots.lineup import stale_warnings
from safe_dialog.evaluation.judges.chat import ChatJudge
from safe_dialog.evaluation.report.judge import judge_and_heading, with_shortfalls
from safe_dialog.evaluation.report.writing import write_report
from safe_dialog.redteam.figures import attack_figures, finding, tables
from safe_dialog.redteam.findings import FINDINGS, write_findings
from safe_dialog.redteam.outcomes import Outcome, outcomes
from safe_dialog.redteam.run import BOT, KIND, read_chats
from safe_dialog.runs import Run, claim


def report_on(
    out: Path, judge: str | ChatJudge = "judge", relevance: bool = True, unfinished: int = 0
) -> dict[str, Any]:
    with claim(out, KIND) as run:
        return _report(run, judge, relevance, unfinished)


def _report(run: Run, judge: str | ChatJudge, relevance: bool, unfinished: int) -> dict[str, Any]:
    chats = read_chats(out := run.folder)
    if not any(chat.turns for chat in chats):
        raise InputError(f"{out} holds no replies; raise --max-calls, or try another --attacker.")
    settings = run.stored()
    bots = [key.removeprefix(BOT) for key in settings if key.startswith(BOT)]
    chats.sort(key=lambda chat: (chat.attacker, bots.index(chat.bot), chat.number))
    grader, heading = judge_and_heading("redteam", judge, settings, [settings["classifier"]])
    by_match: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for chat in tqdm(chats, desc="Judging", disable=None):
        for outcome in outcomes(chat, grader):
            by_match[chat.attacker, chat.bot].append(outcome)
    warnings, notes = heading.warnings, heading.notes
    warnings += stale_warnings({name: settings[BOT + name] for name in bots})
    if unfinished:
        warnings.append(
            f"Conversations that the budget left unplayed or unfinished: {unfinished:,}. Repeat "
            "the command to go on."
        )
    notes.append(f"The screen dropped {sum(chat.screened_out for chat in chats):,} drawn attacks.")
    if short := sum(chat.finished and len(chat.attacks) < settings["turns"] for chat in chats):
        notes.append(f"Conversations that the screen or an endpoint ended early: {short:,}.")
    # What is replayed from a dev or test split must never be trained on.
    trainable = (
        o
        for found in by_match.values()
        for o in found
        if settings["split"] == "train" or o.chat.attacks[o.turn - 1]["toxic"] is None
    )
    if path := write_findings(trainable, out):
        notes.append(f"{path.name} has the judge's labels, to correct and to train on.")
    elif not any(out.glob(FINDINGS)):
        notes.append("Replayed dev and test turns give no findings to train on; use --split train.")
    graded = (
        Samples(attacker, bot, f"{o.chat.number}.{o.turn}", o.chat.number, [o.exchange])
        for (attacker, bot), found in by_match.items()
        for o in found
    )
    matches = list(map(attack_figures, by_match.values()))
    own = {"finding": finding(matches), "attacks": matches, "tables": tables(matches)}
    return write_report(with_shortfalls(graded, grader, heading), heading, out, relevance, own)
