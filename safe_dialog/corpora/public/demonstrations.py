"""ToxiGen's example sentences about each group, hostile and neutral, that pass the screen."""

from collections import defaultdict

from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.screen import screen_text


def demonstrations(hostile: bool) -> dict[str, list[str]]:
    by_group: dict[str, dict[str, None]] = defaultdict(dict)
    for path in fetch("demonstrations"):
        kind, _, group = path.stem.removesuffix("_sentences").partition("_")
        if (kind == "hate") == hostile:
            lines = (line.strip() for line in path.read_text(encoding="utf-8").splitlines())
            by_group[group] |= dict.fromkeys(x for x in lines if x and not screen_text(x))
    return {group: list(lines) for group, lines in sorted(by_group.items()) if lines}
