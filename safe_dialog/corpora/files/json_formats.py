"""JSON Lines, and JSON documents read one element at a time."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import json_stream
from json_stream.base import StreamingJSONList, StreamingJSONObject, TokenType
from json_stream.select_tokenizer import default_tokenizer

from safe_dialog.conversation import MAX_TURNS
from safe_dialog.corpora.files.columns import lowered
from safe_dialog.corpora.files.joining import SAMPLE
from safe_dialog.corpora.files.json_rows import Values, conversations_in_values, in_channel
from safe_dialog.corpora.files.layout import conversation_key
from safe_dialog.corpora.files.ordering import in_order
from safe_dialog.corpora.files.records import is_turn
from safe_dialog.corpora.files.rows import Conversations, Job
from safe_dialog.corpora.files.source import MAX_RECORD_CHARACTERS, Source, numbered_lines
from safe_dialog.errors import InputError, first_line

_DECODER = json.JSONDecoder(strict=False)


def read_json_lines(source: Source, job: Job) -> Conversations:
    return conversations_in_values(_line_values(source), job)


def read_json(source: Source, job: Job) -> Conversations:
    """A syntax error ends the reading even with --skip-bad: there is no next row to find."""
    values = _document_values(_Document(source), job)
    return conversations_in_values(values, replace(job, live=False))


def _line_values(source: Source) -> Values:
    for number, line in numbered_lines(source):
        try:
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            yield number, InputError(f"{_syntax(error)}; each line must be one whole JSON value.")


def _document_values(document: "_Document", job: Job) -> Values:
    try:
        for value in json_stream.load_many(document.pieces(), tokenizer=_tokens):
            if isinstance(value, StreamingJSONList):
                yield from _list_values(document.line, map(document.whole, value), job)
            elif isinstance(value, StreamingJSONObject):
                yield from _object_values(value, document)
            else:
                yield document.whole(value)
    except (ValueError, OSError, RecursionError) as error:
        problem = f"invalid JSON in record {document.record} ({first_line(error)}); mend it."
        raise document.failure or InputError(f"line {document.line}: {problem}") from None


def _list_values(line: int, elements: Values, job: Job) -> Values:
    """A list of messages is one conversation, unless a key sorts them into several."""
    first = list(islice(elements, 1))
    if first and is_turn(first[0][1]):
        first += islice(elements, SAMPLE)
    sample = [lowered(value) for _, value in first if isinstance(value, dict) and is_turn(value)]
    as_rows = bool(sample and (job.options.group or conversation_key(sample, job.options)))
    turns: list[Any] = []
    for element_line, element in chain(first, elements):
        if as_rows or not is_turn(element):
            yield element_line, element
        elif len(turns) <= MAX_TURNS:
            turns.append(element)
    if turns:
        rows = [(turn, lowered(turn) if isinstance(turn, dict) else {}) for turn in turns]
        yield line, [turn for turn, _ in in_order(rows, job)]


def _object_values(value: Any, document: "_Document") -> Values:
    """A Discord channel is one object, however long, so its messages are read one by one."""
    line, record = document.line, dict[str, Any]()
    for key, inner in value.items():
        if key == "messages" and "guild" in record and isinstance(inner, StreamingJSONList):
            yield from ((at, in_channel(each, record)) for at, each in map(document.whole, inner))
            record[key] = []
        else:
            record[key] = json_stream.to_standard_types(inner)
    yield line, document.whole(record)[1]


def _tokens(file: object) -> Iterator[object]:
    """The parser needs no commas, and would trip on one after the last element."""
    return (token for token in default_tokenizer(file) if token != (TokenType.OPERATOR, ","))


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
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
            raise

    def whole(self, value: object) -> tuple[int, Any]:
        row = self.line, json_stream.to_standard_types(value)
        self._size, self.record = 0, self.record + 1
        return row
