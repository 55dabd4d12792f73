"""The table of public corpora: who made each, its licence, and its pinned files."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Corpus:
    title: str
    licence: str
    root: str
    files: dict[str, str]


@cache
def catalog() -> dict[str, Corpus]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Corpus(**entry) for name, entry in table.items()}
