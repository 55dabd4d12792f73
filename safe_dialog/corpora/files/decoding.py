"""Open a file as people really save it: packed or not, in any common encoding."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from charset_normalizer import from_bytes
from json_stream.iterators import IterableStream

from safe_dialog.errors import InputError

_BLOCK = 65_536
_UNICODE = ["utf_8", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_GZIP = b"\x1f\x8b"
ZIP, PARQUET = b"PK\x03\x04", b"PAR1\x15"
_NOT_TEXT = {
    ZIP: "a spreadsheet or a zip archive; save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or plain text",
    _GZIP: "compressed twice; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"%PDF-": "a PDF; save it as plain text",
    b"{\\rtf": "rich text; save it as plain text",
    PARQUET: "Parquet; export it as JSON Lines or CSV",
}


def shown_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def open_bytes(path: str | Path) -> Iterator[io.BufferedReader]:
    """`-` is standard input. What gzip has packed is unpacked as it is read."""
    with ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))
            )
        except OSError as error:
            raise InputError(f"Can't read {path} ({error.strerror}); check the path.") from None
        packed = raw.peek(2).startswith(_GZIP)
        try:
            yield io.BufferedReader(gzip.GzipFile(fileobj=raw)) if packed else raw
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(
                f"{shown_name(path)} is cut short or damaged; download or compress it again."
            ) from None


@contextmanager
def open_text(
    path: str | Path, encoding: str | None = None, errors: str = "strict"
) -> Iterator[TextIO]:
    with open_bytes(path) as raw:
        try:
            yield as_text(raw, shown_name(path), encoding, errors)
        except UnicodeDecodeError:
            raise InputError(f"Can't read {shown_name(path)} as text; save it as UTF-8.") from None


def as_text(
    raw: io.BufferedReader, name: str, encoding: str | None, errors: str = "strict"
) -> TextIO:
    """Every kind of line ending reads as a newline."""
    head = raw.peek(1024)[:1024]
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {what}.")
    # One --encoding covers several files, among them our own findings, which have this mark.
    encoding = "utf_8" if head.startswith(codecs.BOM_UTF8) else encoding
    stream = IterableStream(filter(None, _as_utf8(raw, encoding, b"\0" in head, errors)))
    return io.TextIOWrapper(io.BufferedReader(stream), "utf-8-sig", errors)


def _as_utf8(
    raw: io.BufferedReader, encoding: str | None, wide: bool, errors: str
) -> Iterator[bytes]:
    """The encoding is chosen at the first accent, which may come a gigabyte into a stream."""
    decoder = None
    while block := raw.read1(_BLOCK):
        # A sample must end at a space or punctuation: half a character is valid in no encoding.
        longest = 2 * _BLOCK if not decoder and (wide or not block.isascii()) else 0
        while block[-1] >= ord("0") and len(block) < longest and (more := raw.read1(4)):
            block += more
        for line in block.splitlines(keepends=True):
            if not decoder and (encoding or wide or not line.isascii()):
                decoder = codecs.getincrementaldecoder(encoding or _encoding(block, wide))(errors)
            yield decoder.decode(line).encode(errors=errors) if decoder else line
    if decoder:
        yield decoder.decode(b"", final=True).encode(errors=errors)


def _encoding(sample: bytes, wide: bool) -> str:
    # The library prefers tidy text, and would garble UTF-8 that holds disguised abuse.
    parts = [sample] if wide else [line for line in sample.splitlines() if not line.isascii()]
    pairs = ((part, part.decode(errors="ignore").encode()) for part in parts)
    fitting = sum(part.startswith(valid) and not valid.isascii() for part, valid in pairs)
    # One line of cp1252 can be valid UTF-8 by chance.
    if 2 * fitting >= len(parts):
        return "utf_8"
    # Without a zero byte or a mark, UTF-16 would only turn a short cp1252 file into Chinese.
    allowed = ["cp1252", "utf_16", *(_UNICODE if wide else ())]
    match = from_bytes(sample, threshold=20 if wide else 0.5, cp_isolation=allowed).best()
    if match is None:
        raise UnicodeDecodeError("unknown", sample, 0, len(sample), "no encoding fits")
    return match.encoding
