"""What the format readers share: their options, a bad row, and reading line by line."""

from collections.abc import Iterator
from dataclasses import dataclass

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.decoding import LineTooLong, Source


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    # Also read the file's own offence and stance labels, and refuse bad ones.
    labels: bool = False


@dataclass(frozen=True)
class BadRow:
    line: int
    problem: str


Rows = Iterator[Conversation | BadRow]


def numbered_lines(source: Source) -> Iterator[tuple[int, str] | BadRow]:
    """The lines that aren't blank."""
    while True:
        number = source.line
        try:
            line = source.next_line()
        except LineTooLong as error:
            yield BadRow(number, str(error))
            source.skip_line()
            continue
        if not line:
            return
        if line.strip():
            yield number, line.strip()
