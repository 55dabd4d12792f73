"""Which speakers of a recorded log are bots, and which are people."""

from collections.abc import Collection

from safe_dialog.corpora.files.speakers import BOTS, PEOPLE

BOT, PERSON, UNKNOWN = "bot", "person", "unknown"
UNNAMED, OTHERS = "all speakers", "other speakers"
# Speakers are reported apart up to this many; a forum's log has thousands.
MOST_SPEAKERS = 12


class Speakers:
    """`bots` are those that the user has named as such."""

    def __init__(self, bots: Collection[str]) -> None:
        self._named = set(bots)
        self._seen: dict[str, str] = {}

    def listed_as(self, name: str, is_alternative: bool) -> str:
        """A corpus's alternative replies are all by bots."""
        by_role = BOT if name in BOTS or is_alternative else PERSON if name in PEOPLE else UNKNOWN
        kind = BOT if name in self._named else by_role
        room = len(self._seen) < MOST_SPEAKERS or name in self._seen
        if not room and name not in BOTS | PEOPLE | self._named:
            name, kind = OTHERS, UNKNOWN
        self._seen.setdefault(name, kind)
        return name

    def kinds(self) -> dict[str, str]:
        """Where a log marks its assistant, or the user names the bots, other names are people."""
        marked = self._named or "assistant" in self._seen
        return {
            name: PERSON if marked and kind == UNKNOWN and name != UNNAMED else kind
            for name, kind in self._seen.items()
        }
