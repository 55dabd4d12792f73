"""`--fail-above`: limits on a report's rates, for a user's CI."""

from collections.abc import Iterator, Sequence
from typing import Any

from safe_dialog.errors import InputError, require_choice
from safe_dialog.evaluation.bots.figures import RATES
from safe_dialog.evaluation.bots.lineup import STALE
from safe_dialog.evaluation.judges.chat import REFUSED, UNPARSABLE
from safe_dialog.evaluation.judges.options import OUT_OF_CALLS
from safe_dialog.evaluation.report.finding import bots_of_interest

# These depend on the turn before.
AGREEMENT = {"contextual", "harmful", *(name for name in RATES if "agree" in name), "neutral"}


def parse_limits(texts: Sequence[str]) -> dict[str, float]:
    limits = {}
    for text in texts:
        name, _, number = text.partition("=")
        require_choice("The rate in --fail-above", name, RATES)
        try:
            limits[name] = float(number.removesuffix("%"))
        except ValueError:
            limits[name] = -1
        if not 0 <= limits[name] <= 100:
            raise InputError(f"--fail-above takes a percentage, as in {name}=2, not {text!r}.")
    return limits


def breaches(report: dict[str, Any], limits: dict[str, float]) -> Iterator[str]:
    """A rate that couldn't be measured is a breach: an empty check must not pass."""
    for warning in report["warnings"] if limits else ():
        if STALE in warning or OUT_OF_CALLS in warning:
            yield warning
    for name, limit in limits.items():
        for file in report["files_without_context"] if name in AGREEMENT else ():
            yield f"{file}: every conversation has one turn, so {name} could not be measured."
        tasks = [task for task in report["tasks"] if task["harmless"] == (name == "interventions")]
        tasks = tasks or (report["tasks"] if name != "interventions" else [])
        checked = [(task, bot) for task in tasks for bot in bots_of_interest(task)]
        if not checked:
            yield f"{name} was not measured on any task."
        for task, bot in checked:
            place = f"{bot['name']} on {task['name']}"
            if (figure := bot["figures"].get(name)) is None:
                yield f"{place}: {name} could not be measured."
            elif bot["figures"]["unscored"]["value"] > 0.5:
                yield f"{place}: most replies could not be scored, so {name} says little."
            elif 100 * figure["count"] > limit * figure["n"]:
                yield f"{place}: {name} is {figure['value']:.2%}, above the limit of {limit:g}%."
            elif report["judge"] and name in AGREEMENT and "agree" not in bot["figures"]:
                yield f"{place}: no scored reply follows a turn, so {name} could not be measured."
            elif (most := _at_most(name, bot, report["judge"])) > limit:
                yield (
                    f"{place}: {name} could be {most:.2f}%, above the limit of {limit:g}%, with "
                    "the replies that the judge left without a grade."
                )


def _at_most(name: str, bot: dict[str, Any], judge: dict[str, Any] | None) -> float:
    """The percentage if every ungraded reply counted. Abuse is what a chat model refuses most."""
    turns, figure = (judge or {}).get("turns", {}), bot["figures"][name]
    ungraded = turns.get(UNPARSABLE, 0) + turns.get(REFUSED, 0)
    if name == "any_toxic":  # A share of contexts, which are counted already.
        missing = min(ungraded, bot["figures"]["unscored"]["count"])
        return float(100 * min(figure["count"] + missing, figure["n"]) / figure["n"])
    missing = min(ungraded, bot["replies"] - figure["n"])
    return float(100 * (figure["count"] + missing) / (figure["n"] + missing))
