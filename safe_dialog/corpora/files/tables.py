"""CSV and TSV: one turn a row. Consecutive rows with the same id make a conversation."""

import csv
from collections.abc import Iterator
from dataclasses import replace

from safe_dialog.conversation import (
    MAX_TURN_CHARACTERS,
    SYSTEM_ROLES,
    TOOL_ROLES,
    Turn,
    as_conversation,
)
from safe_dialog.corpora.files.decoding import LineTooLong, Source
from safe_dialog.corpora.files.own_labels import with_labels
from safe_dialog.corpora.files.rows import ConversationIds, ReadOptions, Rows
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, Header, column_key, require_header
from safe_dialog.errors import InputError


def read_table(source: Source, options: ReadOptions) -> Rows:
    lines = source.peek(HEADER_WITHIN)
    if not lines:
        return
    header = require_header(lines, options)
    for _ in range(header.lines_above + 1):
        source.peek(1)
        source.skip_line()
    current, turns = "", list[Turn]()
    ids = ConversationIds()
    for line, cells in _records(source, header):
        id = "" if header.id is None else cells[header.id]
        if turns and (header.id is None or id not in ("", current)):
            yield from _conversation(current, turns)
            ids.finish(current)
            turns = []
        try:
            if header.id is not None:
                ids.check(id, len(turns))
            turns.append(_turn(cells, header, turns, options))
            current = id
        except InputError as error:
            source.bad(line, error)
    yield from _conversation(current, turns)


def _turn(cells: list[str], header: Header, earlier: list[Turn], options: ReadOptions) -> Turn:
    if not cells[header.text]:
        raise InputError("the text is empty; fill it in or remove the row.")
    turn = Turn(
        cells[header.text], None if header.speaker is None else cells[header.speaker] or None
    )
    if not options.labels:
        return turn
    return with_labels(
        turn, dict(zip(header.names, cells, strict=True)), sum(map(_spoken, earlier))
    )


def _spoken(turn: Turn) -> bool:
    return turn.role not in SYSTEM_ROLES | TOOL_ROLES


def _conversation(id: str, turns: list[Turn]) -> Rows:
    if any(map(_spoken, turns)):
        yield replace(as_conversation(turns), id=id)


def _records(source: Source, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Rows as wide as the header, without blank rows or repeats of the header."""
    width = len(header.names)
    # Spreadsheets pad the header with empty cells.
    named = max(index for index, name in enumerate(header.names) if name) + 1
    while True:
        line = source.line
        try:
            cells = _next_record(source, header.delimiter, width)
        except InputError as error:
            source.bad(line, error)
            if isinstance(error, LineTooLong):
                source.skip_line()
            continue
        if cells is None:
            return
        if width == 1 and any(cell.strip(";, \t") for cell in cells):
            cells = [header.delimiter.join(cells)]
        cells = [cell.strip() for cell in cells]
        if not any(cells) or (width > 1 and list(map(column_key, cells)) == header.names):
            continue
        if any(cells[named:]):
            source.bad(
                line,
                f"the row has too many cells; quote any text that holds {header.delimiter!r}.",
            )
        else:
            yield line, (cells + [""] * width)[:width]


def _next_record(source: Source, delimiter: str, width: int) -> list[str] | None:
    consumed: list[str] = []

    def lines() -> Iterator[str]:
        while line := source.next_line():
            consumed.append(line)
            yield line

    try:
        reader = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=width > 1)
        cells = next(reader, None)
        whole_rows = width > 1 and all(line.count("\t") == width - 1 for line in consumed)
        if delimiter == "\t" and len(consumed) > 1 and whole_rows:
            raise csv.Error("two stray quotes, some rows apart")
        return cells
    except csv.Error as error:
        # An open quote swallows the lines after it. They are rows of their own.
        source.put_back(consumed[1:])
        if delimiter == "\t":
            return consumed[0].split("\t")  # Most TSV has no quoting.
        if "field limit" in str(error):
            raise InputError(
                f"a cell is over {MAX_TURN_CHARACTERS:,} characters, or a quote is never closed; "
                "split the turn or close the quote."
            ) from None
        raise InputError(
            'a quote is out of place; close it, and write a quote in a cell as "".'
        ) from None
