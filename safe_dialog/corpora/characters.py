"""The standard library's decoding of characters, made safe for any text."""

import html
import re
import unicodedata
from functools import partial

# No character's number has eight digits, and Python refuses to read thousands.
_REFERENCE = re.compile(r"&#0*([0-9]{1,8})[0-9]*")


def unescaped(text: str) -> str:
    return html.unescape(_REFERENCE.sub(r"&#\1", text))


def decomposed(text: str) -> str:
    """NFKD, but with accents left in their order: sorting a long run of them takes minutes."""
    return "".join(map(partial(unicodedata.normalize, "NFKD"), text))


def encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which tokenizers, SQLite and Parquet refuse."""
    return text.encode(errors="replace").decode()
