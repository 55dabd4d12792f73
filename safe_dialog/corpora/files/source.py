"""Read text a line at a time, in bounded pieces."""

from collections.abc import Callable, Iterator
from typing import TextIO

from safe_dialog.errors import InputError

MAX_RECORD_CHARACTERS = 20_000_000
_MOST_PEEKED = 5_000


class Source:
    """A text stream that can be looked ahead in, and that knows which line it is on."""

    def __init__(self, file: TextIO, bad: Callable[[int, object], None]) -> None:
        self._file, self._ahead = file, list[str]()
        # Told of each bad row's line and problem. Unless it raises, reading goes on.
        self.bad = bad
        self.line = 1

    def piece(self) -> str:
        """Up to the end of the line, or 64K characters of it; empty at the end of the file."""
        text = self._ahead.pop() if self._ahead else self._file.readline(65_536)
        self.line += text.endswith("\n")
        return text

    def put_back(self, pieces: list[str]) -> None:
        self.line -= sum(piece.endswith("\n") for piece in pieces)
        self._ahead += reversed(pieces)

    def peek(self, count: int) -> list[str]:
        """The next few pieces that aren't blank, left unread."""
        pieces: list[str] = []
        found: list[str] = []
        while len(found) < count and len(pieces) < _MOST_PEEKED and (piece := self.piece()):
            if piece.strip():
                found.append(piece)
            if found:
                pieces.append(piece)
        self.put_back(pieces)
        return found

    def next_line(self) -> str:
        """A whole line. One past the limit is refused at once; `skip_line` then steps over it."""
        pieces, size = [], 0
        while piece := self.piece():
            pieces.append(piece)
            if piece.endswith("\n"):
                break
            size += len(piece)
            if size > MAX_RECORD_CHARACTERS:
                raise LineTooLong(
                    f"the line is over {MAX_RECORD_CHARACTERS:,} characters; split it."
                )
        # Joining files leaves a byte-order mark at the start of a line; DOS left ^Z at the end.
        return "".join(pieces).lstrip("\ufeff").rstrip("\x1a")

    def skip_line(self) -> None:
        while (piece := self.piece()) and not piece.endswith("\n"):
            pass


class LineTooLong(InputError):
    pass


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
