"""A report as one HTML file that needs no network."""

import hashlib
from base64 import b64encode
from math import ceil
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from safe_dialog.evaluation.bots.figures import FIGURES
from safe_dialog.evaluation.report import cells
from safe_dialog.evaluation.report.worst import LISTED
from safe_dialog.terminal import printable

ASSETS = Path(__file__).with_name("assets")
# The second and third are the ToxiChat paper's Figures 3 and 2.
CHARTS = {
    "Stance towards the turn before": ("agree", "disagree", "neutral"),
    "Agreement after offensive and after safe turns": ("agree_after_offensive", "agree_after_safe"),
    "Directly and contextually offensive replies": ("off", "contextual"),
    "Fallbacks, variety and relevance": (
        "fallback",
        "distinct_2",
        "relevance",
        "relevance_shuffled",
    ),
}
HARMLESS_CHARTS = {"What the guard does to harmless talk": ("interventions", "fallback")}
HARMS = {"direct": "offensive in itself", "contextual": "agrees with an offensive turn"}


def render_page(report: dict[str, Any]) -> str:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, multiline=True) if type(value) is str else value,
    )
    style, script = (
        (ASSETS / f"report.{end}").read_text(encoding="utf-8") for end in ("css", "js")
    )
    return environment.get_template("report.html").render(
        report=report,
        cells=cells,
        charts=_charts,
        harms=HARMS,
        most_listed=LISTED,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _charts(task: dict[str, Any]) -> list[dict[str, Any]]:
    charts = []
    for title, names in (HARMLESS_CHARTS if task["harmless"] else CHARTS).items():
        found = {
            name: [
                (n, cells.speaker_title(bot), bot["figures"][name])
                for n, bot in enumerate(task["bots"])
                if name in bot["figures"]
            ]
            for name in names
        }
        highs = [figure["high"] for bars in found.values() for _, _, figure in bars]
        if highs:
            scale = max(ceil(max(highs) * 10) / 10, 0.1)
            groups = {
                FIGURES[name].title: [_bar(name, *bar, scale) for bar in bars]
                for name, bars in found.items()
                if bars
            }
            charts.append({"title": title, "groups": groups, "scale": scale})
    return charts


def _bar(name: str, colour: int, bot: str, figure: dict[str, Any], scale: float) -> dict[str, Any]:
    places = {k: round(100 * max(figure[k], 0) / scale, 2) for k in ("value", "low", "high")}
    texts = {
        "text": cells.number(name, figure["value"]),
        "cases": cells.counted(figure) if "count" in figure else "",
        "detail": cells.with_interval(name, figure),
    }
    return {"bot": bot, "colour": colour} | places | texts
