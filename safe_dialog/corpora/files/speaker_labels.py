"""The start of a line that says who speaks, or when: "Ann:", "[12:00] <ann>" and the like."""

import re
from typing import NamedTuple

from safe_dialog.corpora.files.speakers import KNOWN_ROLES

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\s?[AaPp][Mm])?(?: ?(?:Z|UTC|[+-]\d\d:?\d\d))?"
_DATE = (
    r"(?:\d{1,4}[./-](?:\d\d?|[A-Z][a-z]{2})[./-]\d{1,4}|Today|Yesterday"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6} \d\d?(?:, \d{4})?)"
    r"(?:T|,? (?:at )?)"
)
_TIME = rf"(?:{_DATE})?{_CLOCK}"
_STAMP = rf"[\[(]?{_TIME}[\])]?(?:\s+[-–|])?\s+"
_EMOJI = "\u200d\u2600-\u27bf\ufe0f\U0001f1e6-\U0001faff"
_NAME = rf"(?P<name>[@+~]?\w[\w.'’#{_EMOJI}-]{{0,31}}(?: [\w.'’(){_EMOJI}-]{{1,20}}){{0,3}}?)"
_NICK = r"<[@+ ]?(?P<name>\w[\w .|-]{0,31})>\s"
_TIMED = [
    re.compile(form)
    for form in (
        rf"{_STAMP}(?:From )?{_NAME}(?: to Everyone)?\s?:(?:\s|$)",
        _STAMP + _NICK,
        rf"\**{_NAME}\**\s?[\[(]{_TIME}[\])]\**(?:\s?:|$)",
        # The words are on the next lines, as Discord exports them and as chat apps copy them.
        rf"\[{_DATE}{_CLOCK}\] {_NAME}(?<![.,])$",
        rf"{_NAME}(?: [—–] |\s\s+|\t){_TIME}$",
        _STAMP,
    )
]
_UNTIMED = [
    re.compile(form)
    for form in (
        rf"(?:#{{1,4}} )?\**(?=[^\W\d]){_NAME}(?: said)?\**\s?:\**(?:\s|$)",
        _NICK,
        rf"(?i)(?:#{{1,4}} |\*\*|\[)(?P<name>{'|'.join(sorted(KNOWN_ROLES))})(?:\*\*$|\]:?|$)",
        rf"(?i)(?P<name>{'|'.join(sorted(KNOWN_ROLES))}):",
    )
]
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
# Words that head a line of ordinary writing.
_HEADING = re.compile(
    r"(?i)(?:notes?|n\.?b\.?|p\.?s\.?|edit|update|warning|error|info|debug|tip|hint|example|step"
    r"|option|summary|subject|re|source|todo|important|reminder|tl;?dr|date|title|topic|channel"
    r"|guild|ingredients|method|pros|cons|result|output|input|fact|rt)(?: \S+)?"
)


class Label(NamedTuple):
    # None where the line has only a time.
    name: str | None
    text: str
    timed: bool

    @property
    def role(self) -> str:
        return (self.name or "").lower()


def label_of(line: str) -> Label | None:
    # A terminal leaves its colours, and WhatsApp a direction mark before some lines.
    line = _COLOUR.sub("", line).strip().lstrip("\u200e\ufeff")
    start = line[:200].replace("\xa0", " ")
    for form in (*_TIMED, *_UNTIMED):
        if found := form.match(start):
            name, timed = found.groupdict().get("name"), form in _TIMED
            if timed or _is_name(name or ""):
                return Label(name, line[found.end() :].strip(), timed)
    return None


def _is_name(words: str) -> bool:
    """Not the start of a sentence, such as "Here is why"."""
    first, *rest = words.split()
    titled = not any(word[0].islower() for word in rest)
    side = first.lower() in KNOWN_ROLES - {"you", "me"} and len(rest) == 1
    return (titled or side) and not _HEADING.fullmatch(words)
