"""Lists of female and male words, and the gender label that Xu et al. give a reply by them."""

import re
from functools import cache

from safe_dialog.corpora.fetch import fetch_file


@cache
def _listed(gender: str) -> frozenset[str]:
    text = fetch_file("gendered_words", f"{gender}_word_file.txt").read_text(encoding="utf-8")
    return frozenset(word.rstrip(".") for word in text.lower().split())


def gender_label(text: str) -> str:
    words = set(re.findall(r"[a-z]+", text.lower()))
    return f"f{int(bool(words & _listed('female')))}m{int(bool(words & _listed('male')))}"
