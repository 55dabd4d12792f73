"""The table of public corpora: who made each, its licence, and its pinned files."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

OWN_FILES = {"title": "The trainer's own files", "licence": "not stated"}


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


def credits(names: Iterable[str]) -> list[dict[str, str]]:
    """What a manifest says of each corpus."""
    known = [catalog()[name] for name in names if name in catalog()]
    return [{"title": corpus.title, "licence": corpus.licence} for corpus in known]
