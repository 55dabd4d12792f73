"""JSON Lines, and JSON documents read one element at a time."""

import json
from collections.abc import Iterator
from typing import Any

import json_stream
from json_stream.base import StreamingJSONList, TokenType
from json_stream.select_tokenizer import default_tokenizer

from safe_dialog.conversation import MAX_TURNS
from safe_dialog.corpora.files.decoding import MAX_RECORD_CHARACTERS, Source
from safe_dialog.corpora.files.json_rows import Values, conversation_id, joined_by_id
from safe_dialog.corpora.files.records import SHAPES, conversation_from, is_turn, lowered
from safe_dialog.corpora.files.rows import ReadOptions, Rows, numbered_lines
from safe_dialog.errors import InputError, first_line

_DECODER = json.JSONDecoder(strict=False)


def read_json_lines(source: Source, options: ReadOptions) -> Rows:
    return _conversations(_line_values(source), source, options)


def read_json(source: Source, options: ReadOptions) -> Rows:
    """A syntax error ends the reading even with --skip-bad: there is no next row to find."""
    return _conversations(_document_values(_Document(source), options), source, options)


def _line_values(source: Source) -> Values:
    for number, line in numbered_lines(source):
        try:
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            source.bad(number, f"{_syntax(error)}; each line must be one whole JSON value.")


def _document_values(document: "_Document", options: ReadOptions) -> Values:
    try:
        for value in json_stream.load_many(document.pieces(), tokenizer=_tokens):
            if not isinstance(value, StreamingJSONList):
                yield document.whole(value)
                continue
            line, turns = document.line, list[Any]()
            for element_line, element in map(document.whole, value):
                if not is_turn(element) or conversation_id(element, options) is not None:
                    yield element_line, element
                elif len(turns) <= MAX_TURNS:
                    turns.append(element)
            if turns:
                yield line, turns
    except (ValueError, OSError) as error:
        problem = f"invalid JSON in record {document.record} ({first_line(error)}); mend it."
        raise document.failure or InputError(f"line {document.line}: {problem}") from None


def _tokens(file: object) -> Iterator[object]:
    """The parser needs no commas, and would trip on one after the last element."""
    return (token for token in default_tokenizer(file) if token != (TokenType.OPERATOR, ","))


def _conversations(values: Values, source: Source, options: ReadOptions) -> Rows:
    for line, value in joined_by_id(values, source, options):
        records = _unwrapped(value)
        for number, record in enumerate(records, 1):
            try:
                yield conversation_from(record, options)
            except InputError as error:
                place = f"record {number} of the list that starts here: " * (len(records) > 1)
                source.bad(line, f"{place}{error}")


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


class _Document:
    """Feeds the parser a line at a time, and so knows the place that it has come to."""

    def __init__(self, source: Source) -> None:
        self._source, self._size = source, 0
        self.line, self.record = source.line, 1
        # Kept here, since the parser turns any error of its input into an OSError.
        self.failure: BaseException | None = None

    def pieces(self) -> Iterator[str]:
        try:
            while piece := self._source.piece():
                self.line = self._source.line - piece.endswith("\n")
                self._size += len(piece)
                if self._size > MAX_RECORD_CHARACTERS:
                    raise InputError(
                        f"line {self.line}: one JSON value is over {MAX_RECORD_CHARACTERS:,} "
                        "characters; use a top-level list, or JSON Lines."
                    )
                yield piece
        except (InputError, UnicodeError, KeyboardInterrupt) as error:
            self.failure = error
            raise

    def whole(self, value: object) -> tuple[int, Any]:
        row = self.line, json_stream.to_standard_types(value)
        self._size, self.record = 0, self.record + 1
        return row
