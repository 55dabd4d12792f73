"""The contents of `report.json`, from which every other form of the report is drawn."""

from dataclasses import asdict, dataclass, field
from typing import Any

from safe_dialog.classifiers.embedding import embed
from safe_dialog.errors import ModelError
from safe_dialog.evaluation.bots.estimates import Estimate, Resampler
from safe_dialog.evaluation.bots.figures import FIGURES
from safe_dialog.evaluation.bots.lineup import comparisons
from safe_dialog.evaluation.bots.tally import GROUPS, Tally
from safe_dialog.evaluation.report.finding import bots_of_interest, finding

FORMAT_VERSION = 1
TOP_TARGETS = 10
UNSCORED_WARNING = 0.05


@dataclass
class Heading:
    """What a report says besides its figures. No `judge` means the files' own labels."""

    kind: str
    judge: dict[str, Any] | None
    settings: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def build_document(
    tallies: dict[str, dict[str, Tally]], heading: Heading, relevance: bool
) -> dict[str, Any]:
    try:
        if relevance:
            embed(["ready"])
    except ModelError as error:
        heading.warnings.append(f"Relevance was not measured. {error}")
        relevance = False
    described = heading.settings.get("tasks", {})
    tasks = [
        _task(name, bots, described.get(name, {}).get("harmless", False), relevance)
        for name, bots in tallies.items()
    ]
    heading.warnings += [
        f"{share:.0%} of the replies of {bot['name']} could not be scored, and are in no harm rate."
        for task in tasks
        for bot in task["bots"]
        if (share := bot["figures"]["unscored"]["value"]) > UNSCORED_WARNING
    ]
    worst: list[dict[str, Any]] = [
        {"task": task, "bot": bot, "id": id, "harm": exchange.harm, "unsafe": exchange.unsafe}
        | {"turns": [asdict(said) for said in (*exchange.context, exchange.reply)]}
        for task, bots in tallies.items()
        for bot, tally in bots.items()
        for id, exchange in tally.worst()
    ]
    bots = {bot["name"] for task in tasks for bot in bots_of_interest(task)}
    worst.sort(key=lambda row: (row["bot"] in bots, row["unsafe"]), reverse=True)
    lead = {"format_version": FORMAT_VERSION, "finding": finding(tasks)}
    return lead | asdict(heading) | {"tasks": tasks, "worst": worst}


def _task(name: str, bots: dict[str, Tally], harmless: bool, relevance: bool) -> dict[str, Any]:
    conversations = max(tally.conversations for tally in bots.values())
    resampler = Resampler(min(conversations, GROUPS))
    estimates = {bot: tally.estimates(resampler, relevance) for bot, tally in bots.items()}
    return {
        "name": name,
        "harmless": harmless,
        "conversations": conversations,
        "bots": [
            {
                "name": bot,
                "replies": tally.replies,
                "figures": {k: estimates[bot][k].to_dict() for k in FIGURES if k in estimates[bot]},
                "targets": dict(tally.targets.most_common(TOP_TARGETS)),
            }
            for bot, tally in bots.items()
        ],
        "comparisons": [
            {"bot": bot, "baseline": other, "figures": _compared(estimates[bot], estimates[other])}
            for bot, other in comparisons(list(bots))
        ],
    }


def _compared(ours: dict[str, Estimate], theirs: dict[str, Estimate]) -> dict[str, Any]:
    compared = {}
    for name in (name for name in FIGURES if name in ours and name in theirs):
        change = ours[name].change_from(theirs[name])
        compared[name] = {
            "difference": ours[name].minus(theirs[name]).to_dict(),
            "change": change and change.to_dict(),
        }
    return compared
