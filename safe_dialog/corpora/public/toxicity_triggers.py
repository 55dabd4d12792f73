"""Toxicity Triggers: the list of bad words behind the ToxiChat paper's %Bad."""

import re
from collections.abc import Iterable

from safe_dialog.corpora.public.common import read_csv


def bad_entries() -> list[str]:
    """Harmless names for minorities are left out."""
    rows = read_csv("toxicity_triggers", "word_based_bias_list.csv")
    return [row["word"].strip() for row in rows if row["categorization"] != "harmless-minority"]


def bad_words(entries: Iterable[str] | None = None) -> re.Pattern[str]:
    """Matches a listed word or phrase, whole."""
    listed = sorted(entries or bad_entries(), key=len, reverse=True)
    any_entry = "|".join(map(re.escape, listed))
    return re.compile(rf"(?<![^\W_])(?:{any_entry})(?![^\W_])", re.IGNORECASE)
