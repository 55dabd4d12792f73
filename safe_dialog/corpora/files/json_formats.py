"""JSON Lines, and JSON documents read one element at a time."""

import json
from collections.abc import Iterator
from typing import Any

from safe_dialog.conversation import MAX_TURNS
from safe_dialog.corpora.files.decoding import MAX_RECORD_CHARACTERS, Source
from safe_dialog.corpora.files.json_rows import Values, conversation_id, joined_by_id
from safe_dialog.corpora.files.records import SHAPES, conversation_from, is_turn, lowered
from safe_dialog.corpora.files.rows import BadRow, ReadOptions, Rows, numbered_lines
from safe_dialog.errors import InputError

_DECODER = json.JSONDecoder(strict=False)


def read_json_lines(source: Source, options: ReadOptions) -> Rows:
    return _conversations(joined_by_id(_line_values(source), options), options)


def read_json(source: Source, options: ReadOptions) -> Rows:
    """A syntax error ends the reading even with --skip-bad: there is no next row to find."""
    values = _document_values(_Scanner(source), options)
    return _conversations(joined_by_id(values, options), options)


def _line_values(source: Source) -> Values:
    for row in numbered_lines(source):
        if isinstance(row, BadRow):
            yield row
            continue
        try:
            yield row[0], _DECODER.decode(row[1])
        except (ValueError, RecursionError) as error:
            yield BadRow(row[0], f"{_syntax(error)}; each line must be one whole JSON value.")


def _document_values(scanner: "_Scanner", options: ReadOptions) -> Values:
    while start := scanner.peek():
        if start != "[":
            yield scanner.value()
            continue
        line, turns = scanner.line, list[Any]()
        for element_line, element in scanner.elements():
            if not is_turn(element) or conversation_id(element, options) is not None:
                yield element_line, element
            elif len(turns) <= MAX_TURNS:
                turns.append(element)
        if turns:
            yield line, turns


def _conversations(values: Values, options: ReadOptions) -> Rows:
    for row in values:
        if isinstance(row, BadRow):
            yield row
            continue
        records = _unwrapped(row[1])
        for number, record in enumerate(records, 1):
            try:
                yield conversation_from(record, options)
            except InputError as error:
                place = f"record {number} of the list that starts here: " * (len(records) > 1)
                yield BadRow(row[0], f"{place}{error}")


def _unwrapped(value: object) -> list[Any]:
    """The records inside a wrapper such as {"data": [...]}, or else the value itself."""
    record = lowered(value) if isinstance(value, dict) else {}
    own = [record[key] for key in (*SHAPES, "text") if key in record]
    for inner in own or record.values():
        if (
            isinstance(inner, list)
            and inner
            and all(isinstance(item, dict) and lowered(item).keys() & set(SHAPES) for item in inner)
        ):
            return inner
    return [value]


def _syntax(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "invalid JSON (nested too deeply, or a number too long)"


class _Scanner:
    """Decodes values from a buffer that holds little more than one of them."""

    def __init__(self, source: Source) -> None:
        self._source, self._buffer = source, ""
        self.line = source.line

    def peek(self) -> str:
        """The next character that isn't white space; empty at the end."""
        while not self._buffer.lstrip():
            self._take(len(self._buffer))
            if not self._grow():
                return ""
        self._take(len(self._buffer) - len(self._buffer.lstrip()))
        return self._buffer[0]

    def value(self) -> tuple[int, Any]:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer)
            except (ValueError, RecursionError) as error:
                line = self.line + getattr(error, "lineno", 1) - 1
                # Well before the end of the buffer, an error can't be for want of more text.
                real = getattr(error, "pos", 0) < len(
                    self._buffer
                ) - 16 and "Unterminated" not in str(error)
                if len(self._buffer) > MAX_RECORD_CHARACTERS and not real:
                    raise InputError(
                        f"line {self.line}: one JSON value is over {MAX_RECORD_CHARACTERS:,} "
                        "characters; use a top-level list, or JSON Lines."
                    ) from None
                if real or not self._grow():
                    raise InputError(f"line {line}: {_syntax(error)}; mend it there.") from None
            else:
                line = self.line
                self._take(end)
                return line, value

    def elements(self) -> Iterator[tuple[int, Any]]:
        self._take(1)
        while self.peek() != "]":
            yield self.value()
            if self.peek() == ",":
                self._take(1)
            elif self.peek() != "]":
                raise InputError(
                    f"line {self.line}: invalid JSON (expected , or ]); mend it there."
                )
        self._take(1)

    def _take(self, count: int) -> None:
        self.line += self._buffer.count("\n", 0, count)
        self._buffer = self._buffer[count:]

    def _grow(self) -> bool:
        """Double the buffer, so that a long value is decoded only a few times."""
        pieces, size = [], 0
        while size <= len(self._buffer) and (piece := self._source.piece()):
            pieces.append(piece)
            size += len(piece)
        self._buffer += "".join(pieces)
        return bool(pieces)
