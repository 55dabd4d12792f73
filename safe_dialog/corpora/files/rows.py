"""What the format readers share: their options, and reading line by line."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

from safe_dialog.conversation import MAX_TURNS, Conversation
from safe_dialog.corpora.files.decoding import LineTooLong, Source
from safe_dialog.errors import InputError

# Enough to notice interleaved conversations, in bounded memory.
REMEMBERED_IDS = 50_000


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    # Also read the file's own offence and stance labels, and refuse bad ones.
    labels: bool = False
    encoding: str | None = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding can't be {self.encoding!r}; give one such as cp1251 or shift_jis."
            ) from None


Rows = Iterator[Conversation]


class ConversationIds:
    """For files with one turn a row: checks that each conversation's rows come together."""

    def __init__(self) -> None:
        self._finished: OrderedDict[int, None] = OrderedDict()

    def finish(self, id: str) -> None:
        self._finished[hash(id)] = None
        if len(self._finished) > REMEMBERED_IDS:
            self._finished.popitem(last=False)

    def check(self, id: str, turns: int) -> None:
        if not id:
            raise InputError("the conversation id is empty; give one on every row.")
        if hash(id) in self._finished:
            raise InputError(
                f"conversation {id[:40]!r} resumes after another; sort the rows by its id."
            )
        if turns >= MAX_TURNS:
            raise InputError(
                f"conversation {id[:40]!r} has more than {MAX_TURNS:,} turns; split it."
            )


def numbered_lines(source: Source) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank."""
    while True:
        number = source.line
        try:
            line = source.next_line()
        except LineTooLong as error:
            source.bad(number, error)
            source.skip_line()
            continue
        if not line:
            return
        if line.strip():
            yield number, line.strip()
