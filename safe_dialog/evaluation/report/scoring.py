"""Grade a run's log and write its report, without generating anything."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.exchange import Samples
from safe_dialog.evaluation.bots.grading import graded_replies
from safe_dialog.evaluation.bots.lineup import STALE, stale_warnings
from safe_dialog.evaluation.bots.runlog import KIND, REFUSED, Entry, RunLog
from safe_dialog.evaluation.judges.chat import ChatJudge
from safe_dialog.evaluation.judges.loading import Judge
from safe_dialog.evaluation.report.judge import judge_and_heading, with_shortfalls
from safe_dialog.evaluation.report.writing import write_report
from safe_dialog.runs import claim
from safe_dialog.storage import file_digest


def score_run(
    out: Path, judge: str | ChatJudge = "judge", relevance: bool = True
) -> dict[str, Any]:
    with claim(out, KIND):
        return _score(out, judge, relevance)


def _score(out: Path, judge: str | ChatJudge, relevance: bool) -> dict[str, Any]:
    log = RunLog(out)
    settings, entries = log.settings(), log.entries()
    if not entries:
        raise InputError(f"{out} holds no replies yet; run the bots first, without --rescore.")
    bots, tasks = settings["bots"], settings["tasks"]
    if any(entry.bot not in bots or entry.task not in tasks for entry in entries):
        raise InputError(f"{out}'s log has replies from another run; remove them.")
    guards = {
        policy["classifier"]
        for policy in bots.values()
        if policy["guard"] or "guided" in (policy.get("steer") or "")
    }
    expected = sum(
        task["size"] * (policy["guard"] if task["harmless"] else settings["samples"])
        for task in tasks.values()
        for policy in bots.values()
    )
    grader, heading = judge_and_heading("eval", judge, settings, guards)
    heading.warnings += stale_warnings(bots)
    heading.warnings += [
        f"The replies to {name} {STALE}: the file has changed."
        for name, task in tasks.items()
        if task.get("file") and Path(name).is_file() and file_digest(Path(name)) != task["file"]
    ]
    if len(entries) < expected:
        heading.warnings.append(
            f"The run is unfinished: {len(entries):,} of {expected:,} replies. Bots may not have "
            f"answered the same contexts; run each of them with --samples {settings['samples']}."
        )
    heading.notes += [
        name
        + (f", {task['split']} split" if task["split"] else "")
        + f": the screen dropped {task['screened_out']:,} of {task['offered']:,} contexts, and "
        f"{task['size']:,} were used."
        for name, task in tasks.items()
    ]
    if refused := sum(entry.cause == REFUSED for entry in entries):
        heading.warnings.append(f"Requests refused by the endpoint, so not scored: {refused:,}.")
    graded = with_shortfalls(_graded(entries, grader, settings), grader, heading)
    return write_report(graded, heading, out, relevance)


def _graded(entries: list[Entry], judge: Judge, settings: dict[str, Any]) -> Iterator[Samples]:
    tasks, bots = list(settings["tasks"]), list(settings["bots"])
    by_context: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for e in sorted(
        entries, key=lambda e: (tasks.index(e.task), e.number, bots.index(e.bot), e.sample)
    ):
        by_context[e.task, e.number].append(e)
    for (task, number), answers in tqdm(by_context.items(), desc="Judging", disable=None):
        first = answers[0]
        exchanges = graded_replies(judge, first.turns, first.labels, [a.reply for a in answers])
        by_bot = defaultdict(list)
        for answer, exchange in zip(answers, exchanges, strict=True):
            intervened = answer.intervened if settings["tasks"][task]["harmless"] else None
            by_bot[answer.bot].append(
                replace(exchange, action=answer.action, intervened=intervened)
            )
        yield from (Samples(task, bot, first.id, number, found) for bot, found in by_bot.items())
