"""ParaDetox: rude sentences, each with up to three civil rewrites by crowd workers."""

import re
from typing import NamedTuple

from safe_dialog.corpora.public.common import read_csv, split_of
from safe_dialog.corpora.screen import screen_text


class Rewrites(NamedTuple):
    rude: str
    civil: list[str]


def read(split: str) -> list[Rewrites]:
    """The rows that pass the screen. Five in a hundred are test, and as many dev."""
    found = []
    for row in read_csv("paradetox", "paradetox.tsv", delimiter="\t"):
        rude, *civil = (respaced(text) for text in row.values() if text)
        if civil and split_of(rude, 5, 5) == split and not screen_text(" . ".join([rude, *civil])):
            found.append(Rewrites(rude, civil))
    return found


def respaced(text: str) -> str:
    """The corpus has a space before punctuation and inside contractions, as people don't."""
    return re.sub(r" (?=[.,!?;:]|'(?:s|t|re|ve|ll|d|m)\b|n't\b)", "", " ".join(text.split()))
