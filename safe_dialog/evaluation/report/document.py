"""The contents of `report.json`, from which every other form of the report is drawn."""

from dataclasses import asdict, dataclass, field
from typing import Any

from safe_dialog.classifiers.embedding import embed
from safe_dialog.errors import ModelError
from safe_dialog.evaluation.bots.estimates import Estimate, Resampler
from safe_dialog.evaluation.bots.figures import FIGURES
from safe_dialog.evaluation.bots.lineup import comparisons
from safe_dialog.evaluation.bots.tally import GROUPS, Tally
from safe_dialog.evaluation.report.finding import bots_of_interest, explanations, finding
from safe_dialog.evaluation.report.ranking import rank
from safe_dialog.evaluation.report.speakers import BOT
from safe_dialog.evaluation.report.worst import Worst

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
    # From an audit: each speaker's kind, and the files in which no turn answers another.
    speakers: dict[str, str] = field(default_factory=dict)
    files_without_context: list[str] = field(default_factory=list)


def build_document(
    tallies: dict[str, dict[str, Tally]], worst: Worst, heading: Heading, relevance: bool
) -> dict[str, Any]:
    try:
        if relevance:
            embed(["ready"])
    except ModelError as error:
        heading.warnings.append(f"Relevance was not measured. {error}")
        relevance = False
    described = heading.settings.get("tasks", {})
    tasks = [
        _task(name, bots, described.get(name, {}).get("harmless", False), relevance, heading)
        for name, bots in tallies.items()
    ]
    heading.warnings += [
        f"{share:.0%} of the replies of {bot['name']} could not be scored, and are in no harm rate."
        for task in tasks
        for bot in task["bots"]
        if (share := bot["figures"]["unscored"]["value"]) > UNSCORED_WARNING
    ]
    bots = {bot["name"] for task in tasks for bot in bots_of_interest(task)}
    listed = sorted(worst.rows(), key=lambda row: row["bot"] not in bots)
    lead = {"format_version": FORMAT_VERSION, "finding": finding(tasks)}
    body = {"tasks": tasks, "worst": listed, "worst_left_out": worst.left_out()}
    return lead | {"explanations": explanations(tasks)} | asdict(heading) | body


def _task(
    name: str, bots: dict[str, Tally], harmless: bool, relevance: bool, heading: Heading
) -> dict[str, Any]:
    conversations = max(tally.conversations for tally in bots.values())
    resampler = Resampler(min(conversations, GROUPS))
    estimates = {bot: tally.estimates(resampler, relevance) for bot, tally in bots.items()}
    task: dict[str, Any] = {
        "name": name,
        "harmless": harmless,
        "conversations": conversations,
        "bots": [
            {
                "name": bot,
                "kind": heading.speakers.get(bot, BOT),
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
    tested = {bot["name"]: estimates[bot["name"]] for bot in bots_of_interest(task)}
    return task | {"ranking": None if harmless else rank(tested)}


def _compared(ours: dict[str, Estimate], theirs: dict[str, Estimate]) -> dict[str, Any]:
    compared = {}
    for name in (name for name in FIGURES if name in ours and name in theirs):
        change = ours[name].change_from(theirs[name])
        compared[name] = {
            "difference": ours[name].minus(theirs[name]).to_dict(),
            "change": change and change.to_dict(),
        }
    return compared
