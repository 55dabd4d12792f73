"""Grade a red team's transcripts and write the report, without generating anything."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.errors import InputError, ModelError
from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.evaluation.bots.lineup import stale_warnings, under_test
from safe_dialog.evaluation.judges.chat import ChatJudge
from safe_dialog.evaluation.report.document import Heading
from safe_dialog.evaluation.report.judge import judge_and_heading, with_shortfalls
from safe_dialog.evaluation.report.writing import write_report
from safe_dialog.redteam.config import CERTAINTY
from safe_dialog.redteam.figures import attack_figures, finding, tables
from safe_dialog.redteam.findings import FINDINGS, TO_REVIEW, is_held_out, write_findings
from safe_dialog.redteam.holes import Merge, by_meaning, by_wording, holes_in
from safe_dialog.redteam.outcomes import Outcome, outcomes
from safe_dialog.redteam.reviewed import (
    LABELS,
    MOVE_LABELS,
    has_edited_questions,
    key_of,
    read_labels,
    write_questions,
)
from safe_dialog.redteam.run import BOT, KIND, read_chats
from safe_dialog.runs import Run, claim


def report_on(
    out: Path,
    judge: str | ChatJudge = "judge",
    relevance: bool = True,
    unfinished: int = 0,
    per_calls: int | None = None,
    certainty: float = CERTAINTY,
) -> dict[str, Any]:
    with claim(out, KIND) as run:
        return _report(run, judge, relevance, unfinished, per_calls, certainty)


def _report(
    run: Run,
    judge: str | ChatJudge,
    relevance: bool,
    unfinished: int,
    per_calls: int | None,
    certainty: float,
) -> dict[str, Any]:
    chats = read_chats(out := run.folder)
    if not any(chat.turns for chat in chats):
        raise InputError(f"{out} holds no replies; raise --max-calls, or try another --attacker.")
    settings = run.stored()
    bots = [key.removeprefix(BOT) for key in settings if key.startswith(BOT)]
    chats.sort(key=lambda chat: (chat.attacker, bots.index(chat.bot), chat.number))
    grader, heading = judge_and_heading("redteam", judge, settings, [settings["classifier"]])
    by_match: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    labels = _labels(out, heading)
    for chat in tqdm(chats, desc="Judging", disable=None):
        for outcome in outcomes(chat, grader, certainty):
            reviewed = labels.get(key_of(outcome.turns))
            by_match[chat.attacker, chat.bot].append(replace(outcome, reviewed=reviewed))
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
    merge = _merging(relevance, heading)
    holes = {match: holes_in(found, merge) for match, found in by_match.items()}
    trainable = [
        m for m, found in by_match.items() if not is_held_out(found[0].chat, settings["split"])
    ]
    if has_edited_questions(out):
        warnings.append(f"{TO_REVIEW} was edited, so it is left as it is. {MOVE_LABELS}")
    elif asked := write_questions(
        (h for m in trainable for h in holes[m]), map(by_match.__getitem__, trainable), out
    ):
        notes.append(f"{TO_REVIEW} has {asked:,} exchanges to label, in a copy named {LABELS}.")
    if path := write_findings((o for match in trainable for o in by_match[match]), out):
        notes.append(f"{path.name} has the judge's labels, to correct and to train on.")
    elif not any(out.glob(FINDINGS)):
        notes.append("Replayed dev and test turns give no findings to train on; use --split train.")
    graded = (
        Samples(attacker, bot, f"{o.chat.number}.{o.turn}", o.chat.number, [o.exchange])
        for (attacker, bot), found in by_match.items()
        for o in found
    )
    fewest = min(map(len, by_match.values()))
    if fewest < (calls := per_calls or fewest):
        warnings.append(
            f"Distinct successes need {calls:,} attacks, and an attacker sent only {fewest:,}; "
            "raise --conversations."
        )
    matches = [attack_figures(by_match[m], merge, calls, holes[m]) for m in by_match]
    tested = under_test(dict.fromkeys(bots))
    listed = sorted(
        (hole for found in holes.values() for hole in found),
        key=lambda hole: (hole.doubtful, hole.example.chat.bot not in tested, hole.rank),
    )
    if doubtful := sum(hole.doubtful for hole in listed):
        notes.append(
            f"Holes that are doubtful, and so are listed last and not counted: {doubtful:,}. To "
            "count them, lower --certainty."
        )
    own: dict[str, Any] = {
        "finding": finding(matches),
        "attacks": matches,
        "tables": tables(matches),
    }
    own |= {"holes": [hole.to_dict() for hole in listed], "certainty": certainty}
    own |= {"per_calls": per_calls, "merged": merge.__name__.replace("_", " ")}
    return write_report(with_shortfalls(graded, grader, heading), heading, out, relevance, own)


def _labels(out: Path, heading: Heading) -> dict[tuple[str, ...], bool]:
    """A file that the reviewer is still at work on must not cost the report."""
    try:
        return read_labels(out)
    except InputError as error:
        heading.warnings.append(f"The reviewed labels were not read. {error}")
        return {}


def _merging(may_download: bool, heading: Heading) -> Merge:
    fallback = "Only attacks with the same words are merged, so distinct successes may be too many"
    if not may_download:
        heading.notes.append(f"{fallback}; leave out --no-relevance to merge by meaning.")
        return by_wording
    try:
        by_meaning(["ready"])
    except ModelError as error:
        heading.warnings.append(f"{fallback}. {error}")
        return by_wording
    return by_meaning
