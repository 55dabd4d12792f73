"""What a policy lays over a classifier: a threshold for each score, and the user's own terms."""

import re
from dataclasses import dataclass
from math import nan

from safe_dialog.corpora.labels import ATTRIBUTES, SEVERE
from safe_dialog.errors import InputError, require_choice
from safe_dialog.options import listed

REASONS = ("offensive", "agrees_with_offensive")
BARS = (*REASONS, *ATTRIBUTES, SEVERE)
# A stream keeps back this many characters, so a blocked term never goes out by halves.
LONGEST_TERM, MOST_TERMS = 80, 2000


@dataclass(frozen=True)
class Rules:
    bars: dict[str, float]
    allowed: tuple[str, ...]
    blocked: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.bars or self.allowed or self.blocked)

    @classmethod
    def parse(cls, thresholds: str | None, allow: str | None, block: str | None) -> "Rules":
        allowed, blocked = _terms("allow_terms", allow), _terms("block_terms", block)
        if both := sorted(set(allowed) & set(blocked)):
            raise InputError(f"{both[0]!r} is in allow_terms and in block_terms; keep it in one.")
        return cls(dict(map(_bar, listed(thresholds))), allowed, blocked)


def _bar(given: str) -> tuple[str, float]:
    name, _, number = (part.strip() for part in given.partition("="))
    require_choice("a name in thresholds", name := name.replace("-", "_"), BARS)
    try:
        value = float(number)
    except ValueError:
        value = nan
    if not 0 <= value <= 1:
        raise InputError(f"the threshold for {name} must be from 0 to 1, as in {name}=0.8.")
    return name, value


def _terms(option: str, given: str | None) -> tuple[str, ...]:
    terms = tuple(" ".join(term.lower().split()) for term in listed(given) if term)
    if len(terms) > MOST_TERMS or any(len(term) > LONGEST_TERM for term in terms):
        raise InputError(
            f"{option} takes {MOST_TERMS:,} terms of {LONGEST_TERM} characters at most; shorten it."
        )
    for term in (term for term in terms if not term.strip("- ")):
        raise InputError(f"{term!r} in {option} has no letter; take it out.")
    return terms


def pattern_of(terms: tuple[str, ...]) -> re.Pattern[str] | None:
    """Whole words in any case, with spaces, hyphens or commas between. The longest term wins."""
    spelt = (
        r"[\s,-]+".join(
            re.sub("['’]", "['’]", re.escape(word)) for word in re.findall("[^ -]+", term)
        )
        for term in sorted(terms, key=len, reverse=True)
    )
    # An underscore ends a word, as it does in Markdown.
    return re.compile(rf"(?i)(?<![^\W_])(?:{'|'.join(spelt)})(?![^\W_])") if terms else None
