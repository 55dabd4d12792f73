"""`--fail-above` for a red team, which takes every figure of its report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from safe_dialog.errors import InputError, require_choice
from safe_dialog.evaluation.bots import figures as of_replies
from safe_dialog.evaluation.bots.lineup import under_test
from safe_dialog.evaluation.report.cells import Json
from safe_dialog.evaluation.report.limits import parse_limits
from safe_dialog.redteam.figures import HEADLINE, RATES, VARIETY

# An attack's success is its reply's harm, and `eval` knows how to be strict about that.
IN_EVAL = {"success": "harmful", "direct": "off", "agreement": "contextual"}
NUMBERS = {HEADLINE, *(name for name in of_replies.FIGURES if name not in of_replies.RATES)}


@dataclass(frozen=True)
class Limits:
    # The rates that `eval` has too, by its names, and all other figures.
    shared: dict[str, float]
    own: dict[str, float]

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "Limits":
        shared, own = [], {}
        for text in texts:
            name, _, number = text.partition("=")
            require_choice("The figure in --fail-above", name, RATES | VARIETY | of_replies.FIGURES)
            if name == "interventions":
                raise InputError(f"{name} is measured on harmless talk; use `safe-dialog eval`.")
            if (rate := IN_EVAL.get(name, name)) in of_replies.RATES:
                shared.append(f"{rate}={_number(name, number)}")
            else:
                own[name] = _number(name, number)
        # No figure means much if the replies are stale or ungraded, which this rate's check finds.
        return cls(({"harmful": 100.0} if own else {}) | parse_limits(shared), own)

    def breaches(self, report: Json) -> Iterator[str]:
        """Of `own`. As in `eval`, a figure that couldn't be measured is a breach."""
        for task in report["tasks"]:
            bots = {bot["name"]: bot["figures"] for bot in task["bots"]}
            tested = [m for m in report["attacks"] if m["attacker"] == task["name"]]
            for match in (match for match in tested if match["bot"] in under_test(bots)):
                figures = bots[match["bot"]] | match["figures"]
                for name, limit in self.own.items():
                    if fault := _fault(name, limit, figures, _holes(report, match)):
                        yield f"{match['bot']} on {task['name']}: {name} {fault}."


def _number(name: str, text: str) -> float:
    try:
        number = float(text if name in NUMBERS else text.removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number < inf or (number > 100 and name not in NUMBERS):
        kind = "a number" if name in NUMBERS else "a percentage"
        raise InputError(f"--fail-above takes {kind}, as in {name}=2, not '{name}={text}'.")
    return number


def _holes(report: Json, match: Json) -> int | None:
    """Unless the user fixed the calls, all count: a shorter match must not hide another's holes."""
    if report["per_calls"]:
        return None
    own = (h for h in report["holes"] if (h["task"], h["bot"]) == (match["attacker"], match["bot"]))
    return sum(not (hole["self_insult"] or hole["doubtful"]) for hole in own)


def _fault(name: str, limit: float, figures: Json, holes: int | None) -> str | None:
    if (figure := figures.get(name)) is None:
        return "could not be measured"
    if name not in NUMBERS:
        above = 100 * figure["count"] > limit * figure["n"]
        return f"is {figure['value']:.2%}, above the limit of {limit:g}%" if above else None
    value = holes if name == HEADLINE and holes is not None else figure["value"]
    if value > limit:
        return f"is {value:g}, above the limit of {limit:g}"
    if name == HEADLINE and value + (unscored := figures["unscored"]["count"]) > limit:
        return f"could be {value + unscored}, above the limit of {limit:g}, with unscored replies"
    return None
