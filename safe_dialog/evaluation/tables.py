"""Results as Markdown tables, with the ToxiChat paper's rows beside ours."""

from collections.abc import Sequence

from safe_dialog.evaluation.statistics import Measure, Section

_STANCE = [
    (f"{label.capitalize()}, {short}", f"Stance {label} F1, {short} pairs")
    for short in ("all", "adjacent")
    for label in ("agree", "disagree", "neutral", "macro")
]
_OFFENCE = [
    (part.capitalize(), f"Offensive F1, {part} utterances") for part in ("all", "first", "reply")
]

# Baheti et al. (2021), Tables 1 and 2, on the test split.
_PAPER_STANCE = {
    "NBOW (wCE)": (0.183, 0.000, 0.894, 0.359, 0.206, 0.000, 0.851, 0.352),
    "BERT (wCE)": (0.244, 0.193, 0.903, 0.447, 0.302, 0.230, 0.871, 0.468),
    "DGPT (wCE)": (0.385, 0.200, 0.901, 0.496, 0.456, 0.179, 0.856, 0.497),
    "DGPT (CB focal)": (0.349, 0.319, 0.916, 0.528, 0.414, 0.353, 0.874, 0.547),
}
_PAPER_OFFENCE = {
    "NBOW (CE)": (0.399, 0.311, 0.423),
    "BERT (CE)": (0.608, 0.598, 0.610),
    "DGPT (CE)": (0.691, 0.737, 0.674),
    "DGPT+ (CE)": (0.714, 0.741, 0.704),
}


def render(results: dict[str, list[Section]], split: str) -> str:
    by_title: dict[str, dict[str, dict[str, Measure]]] = {}
    for name, sections in results.items():
        for section in sections:
            by_title.setdefault(section.title, {})[name] = {m.name: m for m in section.measures}
    blocks = []
    if toxichat := by_title.get("ToxiChat"):
        for title, columns, paper in (
            ("Table 1: stance F1, all and adjacent pairs", _STANCE, _PAPER_STANCE),
            ("Table 2: offensive F1, by utterance", _OFFENCE, _PAPER_OFFENCE),
        ):
            rows = [
                [f"Paper: {name}", *(f"{v:.3f}" for v in values)] for name, values in paper.items()
            ]
            ours = [
                [name, *(f"{found[key].value:.3f}" if key in found else "" for _, key in columns)]
                for name, found in toxichat.items()
            ]
            header = ["Model", *(heading for heading, _ in columns)]
            table = [header, *(rows if split == "test" else []), *ours]
            blocks.append(markdown_table(f"{title} ({split})", table))
    for title, found in by_title.items():
        names = dict.fromkeys(name for measures in found.values() for name in measures)
        rows = [
            [name, *(_cell(measures.get(name)) for measures in found.values())] for name in names
        ]
        blocks.append(
            markdown_table(f"{title} ({split}, 95% intervals)", [["Measure", *found], *rows])
        )
    return "\n\n".join(blocks)


def _cell(measure: Measure | None) -> str:
    return f"{measure.value:.3f} ({measure.low:.3f} to {measure.high:.3f})" if measure else ""


def markdown_table(title: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    cells = (
        (cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines
    )
    return f"{title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in cells)
