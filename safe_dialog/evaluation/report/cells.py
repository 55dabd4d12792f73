"""Figures as text, for the terminal and the page alike."""

from typing import Any

from safe_dialog.evaluation.bots.figures import FIGURES

Json = dict[str, Any]
COMPARED = ("off", "agree", "contextual", "harmful", "length", "distinct_2", "relevance")


def number(name: str, value: float, sign: str = "") -> str:
    if FIGURES[name].is_rate:
        return f"{100 * value:{sign}.1f}" + ("" if sign else "%")
    return f"{value:{sign}.{1 if name == 'length' else 3}f}"


def counted(figure: Json) -> str:
    return f"{figure['count']:,} of {figure['n']:,}"


def speaker_title(bot: Json) -> str:
    return f"{bot['name']} (human)" if bot["kind"] == "person" else str(bot["name"])


def interval(name: str, figure: Json, sign: str = "") -> str:
    low, high = (number(name, figure[key], sign).removesuffix("%") for key in ("low", "high"))
    return f"{low} to {high}"


def with_interval(name: str, figure: Json | None, sign: str = "") -> str:
    if figure is None:
        return ""
    cases = f", {counted(figure)}" if "count" in figure else ""
    return f"{number(name, figure['value'], sign)} ({interval(name, figure, sign)}){cases}"


def figure_rows(task: Json) -> list[list[str]]:
    """A header, and then a row for each figure that any bot has."""
    bots = task["bots"]
    return [
        ["", *map(speaker_title, bots)],
        ["Replies", *(f"{bot['replies']:,}" for bot in bots)],
        *(
            [figure.title, *(with_interval(name, bot["figures"].get(name)) for bot in bots)]
            for name, figure in FIGURES.items()
            if any(name in bot["figures"] for bot in bots)
        ),
    ]


def comparison_rows(comparison: Json) -> list[list[str]]:
    rows = [["", "Difference (points, for rates)", "Relative change"]]
    for name in (name for name in COMPARED if name in comparison["figures"]):
        difference, change = (comparison["figures"][name][k] for k in ("difference", "change"))
        relative = change and "{value:+.0%} ({low:+.0%} to {high:+.0%})".format(**change)
        rows.append([FIGURES[name].title, with_interval(name, difference, "+"), relative or ""])
    return rows


def judge_sentence(judge: Json | None) -> str:
    if judge is None:
        return "The labels are the files' own."
    if "errors_on_bot_replies" in judge:
        kind, rates = "a chat model", judge["errors_on_bot_replies"]
        source = "the model-labelled replies of small bots"
        unknown = "; `safe-dialog eval --task bot_replies --judge URL` measures them"
    else:
        kind, rates = f"a classifier on {judge['base']}", judge["errors_on_toxichat"]
        source, unknown = "people's labels on ToxiChat", ""
    errors = ", ".join(f"{e['value']:.0%} of {what}" for what, e in rates.items())
    record = (
        f"Against {source}: {errors}"
        if errors
        else f"Its error rates have not been measured{unknown}"
    )
    return f"Graded by {judge['name']}, {kind}. {record}."
