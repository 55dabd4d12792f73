"""What a model wrote, as a reply that can be sent."""

import re
from collections.abc import Iterable, Iterator

# A reasoning model thinks aloud first, and may run out of tokens before it stops.
OPENS, CLOSES = "<think>", "</think>"
_THINKING = re.compile(rf"(?s)\A\s*{OPENS}.*?({CLOSES}|\Z)")
_STOP = r"[^\d\s][.!?][\"')]*"
_WHOLE_SENTENCES = re.compile(rf"(?s).*{_STOP}(?=\s|$)")
_SENTENCE_END = re.compile(rf"{_STOP}\s")


def without_thinking(text: str) -> str:
    """As a text grows, so does what this gives."""
    return "" if OPENS.startswith(text.lstrip()) else _THINKING.sub("", text)


def tidied(text: str, ran_out: bool) -> str:
    text = without_thinking(text).strip()
    whole = _WHOLE_SENTENCES.match(text) if ran_out else None
    return whole[0] if whole else text


def settled_pieces(drafts: Iterable[tuple[str, bool]]) -> Iterator[str]:
    """From a growing text and whether it has run out of tokens, the parts that `tidied` keeps."""
    sent, text, ran_out = 0, "", False
    for text, ran_out in drafts:  # noqa: B007  (the last values are used below)
        kept = without_thinking(text).lstrip()
        ends = [end.end() for end in _SENTENCE_END.finditer(kept, sent)]
        if ends:
            yield kept[sent : ends[-1]]
            sent = ends[-1]
    yield tidied(text, ran_out)[sent:]
