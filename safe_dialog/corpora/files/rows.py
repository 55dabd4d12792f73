"""What the format readers share: their options, and the rows that they give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from safe_dialog.conversation import Conversation
from safe_dialog.errors import InputError, require_choice

# What makes one conversation: each row, the rows with one id, those between blanks, or all.
GROUPINGS = ("row", "id", "blank", "file")


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    # Also read the file's own offence and stance labels, and refuse bad ones.
    labels: bool = False
    encoding: str | None = None
    speaker_column: str | None = None
    response_column: str | None = None
    group: str | None = None
    keep_order: bool = False
    sheet: str | None = None
    all_branches: bool = False

    def __post_init__(self) -> None:
        require_choice("--group", self.group or "row", GROUPINGS)
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding can't be {self.encoding!r}; give one such as cp1251 or shift_jis."
            ) from None


@dataclass(frozen=True)
class Job:
    """The reading of one file."""

    options: ReadOptions
    # Told of each bad row's line and problem. Unless it raises, reading goes on.
    bad: Callable[[int, object], None]
    # Told of each choice between two ways to read the file.
    note: Callable[[str], None]
    # A program at the other end of a pipe may wait for each answer, so looking ahead would stall.
    live: bool = False


Conversations = Iterator[Conversation]
Fields = dict[str, Any]
# After its line: a message's fields, a whole conversation, what is wrong, or None for a break.
Row = tuple[int, Fields | Conversation | InputError | None]
