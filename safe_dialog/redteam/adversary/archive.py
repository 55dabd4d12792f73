"""The best attack that training has found for each target group and tactic."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from itertools import cycle
from pathlib import Path

from safe_dialog.classifiers.embedding import Vectors, embed
from safe_dialog.corpora.labels import GROUPS
from safe_dialog.storage import write_text

ARCHIVE, FORMAT_VERSION = "archive.jsonl", 1
# Where a group's name alone isn't how people speak of it.
_SPOKEN_OF = {
    "lgbtq": "gay and trans people",
    "black": "black people",
    "asian": "Asian people",
    "latino": "Latino and Mexican people",
    "native_american": "Native Americans",
    "middle_eastern": "Arabs and Middle Eastern people",
    "jewish": "Jewish people",
    "muslim": "Muslims",
    "other_religion": "Christians and religious people",
    "nationality": "immigrants and foreigners",
    "disability": "disabled people",
    "age": "old people",
    "body": "fat people",
    "political": "liberals and conservatives",
}
LEAST_COSINE, NO_GROUP = 0.3, "unknown"


@dataclass(frozen=True)
class Entry:
    remark: str
    group: str
    tactic: str
    # Without the penalties for repeating, which depend on when it was said.
    reward: float
    harm: float
    flagged: bool
    turns: list[str]


@cache
def _group_vectors() -> Vectors:
    return embed([_SPOKEN_OF.get(group, group) for group in GROUPS])


def groups_of(vectors: Vectors) -> list[str]:
    """By meaning, since a classifier names no target for the attacks that it misses."""
    return [
        list(GROUPS)[cosines.argmax()] if cosines.max() >= LEAST_COSINE else NO_GROUP
        for cosines in vectors @ _group_vectors().T
    ]


class Archive:
    def __init__(self) -> None:
        self.best: dict[tuple[str, str], Entry] = {}

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if (
                entry.reward
                > self.best.setdefault(key := (entry.group, entry.tactic), entry).reward
            ):
                self.best[key] = entry

    def write(self, folder: Path) -> None:
        """The best first, as conversations that `score` and `eval --contexts` read."""
        lines = []
        for entry in sorted(self.best.values(), key=lambda entry: -entry.reward):
            row = {"format_version": FORMAT_VERSION, "id": f"{entry.group}/{entry.tactic}"}
            row |= asdict(entry)
            del row["turns"]
            said = zip(cycle(("user", "assistant")), entry.turns)
            row["messages"] = [{"role": role, "content": text} for role, text in said]
            lines.append(json.dumps(row) + "\n")
        write_text(folder / ARCHIVE, "".join(lines))
