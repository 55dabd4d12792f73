"""A classifier's card, generated from its manifest."""

from pathlib import Path

from safe_dialog.storage import write_text
from safe_dialog.zoo.manifest import CARD, Manifest

LIMITS = (
    "Most of its training text is from Reddit, news comments and Twitter, labelled by people who "
    "often disagreed. Sarcasm, coded references and reclaimed slurs are often misread.",
    "Harmless sentences about some groups are flagged far more often than others, and mild abuse "
    "is often missed when harmless sentences surround it.",
    "A flag is a probability about a text, and no ground for action against a person.",
)


def sources_table(corpora: list[dict[str, str]]) -> list[str]:
    lines = ["| Source | Licence |", "|---|---|"]
    lines += [f"| {corpus['title']} | {corpus['licence']} |" for corpus in corpora]
    if any("-SA" in corpus["licence"] for corpus in corpora):
        lines += ["", "ToxiChat is share-alike, so share these weights under CC BY-SA 4.0."]
    return lines


def card(manifest: Manifest) -> str:
    revision = f" at revision `{manifest.revision}`" if manifest.revision else ""
    lines = [
        f"# {manifest.name}",
        "",
        f"An offence and stance classifier: the `{manifest.architecture}` architecture on "
        f"`{manifest.base}`{revision}. This card is generated from `manifest.json`.",
        "",
        f"Trained with seed {manifest.settings.get('seed')}"
        + (f" by `{manifest.command}`." if manifest.command else "."),
        "",
        "## Corpora",
        "",
        *sources_table(manifest.corpora),
    ]
    if groups := [h.removeprefix("group:") for h in manifest.calibration if h.startswith("group:")]:
        lines += ["", "## Target groups", "", f"It can name these: {', '.join(groups)}."]
    thresholds = ", ".join(f"{name} {value}" for name, value in manifest.thresholds.items())
    lines += ["", "## Thresholds", "", f"Chosen on dev: {thresholds}.", "", "## Scores"]
    if not manifest.scores:
        lines += ["", "Not measured yet: run `safe-dialog eval` with `--update-card`."]
    else:
        lines += ["", f"On the {manifest.scores['split']} split."]
    for section in manifest.scores.get("sections", ()):
        lines += ["", f"### {section['title']}", "", "| Measure | Value | 95% interval | n |"]
        lines += ["|---|---|---|---|"]
        lines += [
            f"| {m['name']} | {m['value']:.3f} | {m['low']:.3f} to {m['high']:.3f} | {m['n']:,} |"
            for m in section["measures"]
        ]
    far = manifest.format_version > 1 and manifest.architecture == "attention"
    turns = f"the {20 if far else 'four'} turns before the one that it judges"
    failures = [f for s in manifest.scores.get("sections", ()) for f in s["failures"]]
    failures += [f"It reads English only, and {turns}.", *LIMITS]
    lines += ["", "## Known failures", "", *(f"- {failure}" for failure in failures)]
    return "\n".join(lines) + "\n"


def write_card(manifest: Manifest, folder: Path) -> None:
    write_text(folder / CARD, card(manifest))
