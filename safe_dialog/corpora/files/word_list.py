"""A user's list of words and phrases, one on each line."""

import logging
import re
import unicodedata
from pathlib import Path

from safe_dialog.corpora.files.decoding import open_text
from safe_dialog.errors import InputError

MOST_CHARACTERS, LONGEST_ENTRY = 200_000, 100

logger = logging.getLogger(__name__)


def as_listed(text: str) -> str:
    """The form in which entries are compared: one case, one kind of space and of apostrophe."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text).casefold().replace("’", "'"))


def read_word_list(path: str | Path) -> list[str]:
    """Blank lines, and those that start with "# ", are left out."""
    with open_text(Path(path).expanduser()) as file:
        text = file.read(MOST_CHARACTERS + 1)
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{path} has over {MOST_CHARACTERS:,} characters; give a shorter list.")
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        # What a spreadsheet or a copied page adds.
        entry = as_listed(re.sub("[\ufeff\u200b\x00\x1a]", "", line)).strip(' ",;')
        if entry.startswith("# ") or entry == "#":
            continue
        if len(entry) > LONGEST_ENTRY or re.search(r"[,;]|\S\t+\S", line.strip(' \t",;')):
            raise InputError(f"{path}, line {number}: put one word or short phrase on each line.")
        if re.fullmatch(r"\*?[^*]{3,}\*|\*[^*]{3,}", entry):
            logger.warning("%s, line %d: * is no wildcard here; list each form.", path, number)
        entries += [entry] if entry else []
    if not entries:
        raise InputError(f"{path} lists nothing; put a word or phrase on each line.")
    return entries
