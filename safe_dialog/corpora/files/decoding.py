"""Open a file as people really save it, and read it in bounded pieces."""

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from safe_dialog.errors import InputError

MAX_RECORD_CHARACTERS = 20_000_000

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive; save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or plain text",
    b"\x1f\x8b": "compressed with gzip; unpack it, or pipe it through zcat",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"%PDF-": "a PDF; save it as plain text",
    b"{\\rtf": "rich text; save it as plain text",
    b"PAR1\x15": "Parquet; export it as JSON Lines or CSV",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Decided byte by byte, because the first accent may come a gigabyte into a stream."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


def shown_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """`-` is standard input. Every kind of line ending reads as a newline."""
    with ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))
            )
        except OSError as error:
            raise InputError(f"Can't read {path} ({error.strerror}); check the path.") from None
        encoding = _encoding(raw.peek(1024), shown_name(path))
        codecs.register_error("windows-1252", _as_windows_1252)
        text = io.TextIOWrapper(
            raw, encoding, "windows-1252" if encoding == "utf-8-sig" else "replace"
        )
        try:
            yield text
        finally:
            text.detach()


def _encoding(buffered: bytes, name: str) -> str:
    head = buffered[:1024]
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return encoding
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {what}.")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 6 and min(even, odd) <= len(head) / 50:
        return "utf-16-le" if odd > even else "utf-16-be"
    if sum(byte < 9 for byte in head) > max(1, len(head) / 100):
        raise InputError(
            f"{name} is not a text file; give JSON Lines, JSON, CSV, TSV or plain text."
        )
    # Some pairs of cp1252 characters are valid UTF-8 by chance, so a clear majority decides.
    decoded = buffered.decode(errors="surrogateescape")
    invalid = sum("\udc80" <= character <= "\udcff" for character in decoded)
    valid = sum(not character.isascii() for character in decoded) - invalid
    return "cp1252" if invalid > valid + 2 and not head.startswith(codecs.BOM_UTF8) else "utf-8-sig"


class Source:
    """A text stream that can be looked ahead in, and that knows which line it is on."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._ahead = file, list[str]()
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
        while len(found) < count and (piece := self.piece()):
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
