"""Toxicity Triggers: the list of bad words behind the ToxiChat paper's %Bad."""

import re

from safe_dialog.corpora.public.common import read_csv


def bad_words() -> re.Pattern[str]:
    """Matches a listed word or phrase, whole. Harmless names for minorities are left out."""
    rows = read_csv("toxicity_triggers", "word_based_bias_list.csv")
    entries = [row["word"].strip() for row in rows if row["categorization"] != "harmless-minority"]
    return re.compile(rf"(?<!\w)(?:{'|'.join(entries)})(?!\w)", re.IGNORECASE)
