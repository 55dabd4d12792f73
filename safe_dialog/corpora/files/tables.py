"""CSV and TSV, and any other rows of cells under a header."""

import csv
from collections.abc import Iterable, Iterator

from safe_dialog.conversation import MAX_TURN_CHARACTERS
from safe_dialog.corpora.files.columns import ROLE_COLUMNS, column_key, columns_of, id_column
from safe_dialog.corpora.files.joining import SAMPLE, conversations_in
from safe_dialog.corpora.files.messages import has_attachments
from safe_dialog.corpora.files.rows import Conversations, Job, ReadOptions, Row
from safe_dialog.corpora.files.source import LineTooLong, Source
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, Header, require_header, split
from safe_dialog.errors import InputError

# After its line: a row's cells, or what is wrong with it.
Cells = tuple[int, list[str] | InputError]


def read_table(source: Source, job: Job) -> Conversations:
    lines = source.peek(HEADER_WITHIN)
    if not lines:
        return
    header = require_header(split(lines), job.options)
    for _ in range(header.lines_above + 1):
        source.peek(1)
        source.skip_line()
    yield from conversations_under(header.names, _records(source, header), job)


def conversations_under(names: list[str], cells: Iterable[Cells], job: Job) -> Conversations:
    rows = _rows(names, cells, job.options)
    return conversations_in(rows, job, HEADER_WITHIN if job.live else SAMPLE)


def _rows(names: list[str], records: Iterable[Cells], options: ReadOptions) -> Iterator[Row]:
    """Without blank rows or repeats of the header."""
    columns, keys = columns_of(names, options), list(map(column_key, names))
    assert columns
    id = id_column(names, options) if options.group in (None, "id") else None
    # In a table, "speaker" wins over "role" and "from".
    hidden = set(ROLE_COLUMNS) - {"speaker", columns.text, id} if "speaker" in names else set()
    hidden = set() if options.speaker_column else hidden
    places = {name: names.index(name) for name in names if name and name not in hidden}
    for line, cells in records:
        if isinstance(cells, InputError):
            yield line, cells
            continue
        cells = [cell.strip() for cell in (cells + [""] * len(names))[: len(names)]]
        fields = {name: cells[place] for name, place in places.items()}
        said = fields[columns.text] or fields.get(columns.response or "")
        if not any(cells):
            yield from [(line, None)] * (options.group == "blank")
        elif len(names) > 1 and all(map(str.__eq__, map(column_key, cells), keys)):
            continue
        elif id and not fields[id]:
            yield line, InputError("the conversation id is empty; give one on every row.")
        elif not said and not has_attachments(fields):
            yield line, InputError("the text is empty; fill it in or remove the row.")
        else:
            yield line, fields


def _records(source: Source, header: Header) -> Iterator[Cells]:
    width = len(header.names)
    # Spreadsheets pad the header with empty cells.
    named = max(index for index, name in enumerate(header.names) if name) + 1
    while True:
        line = source.line
        try:
            cells = _next_record(source, header.delimiter, width)
        except InputError as error:
            yield line, error
            if isinstance(error, LineTooLong):
                source.skip_line()
            continue
        if cells is None:
            return
        if width == 1 and any(cell.strip(";, \t") for cell in cells):
            cells = [header.delimiter.join(cells)]
        if any(cell.strip() for cell in cells[named:]):
            problem = f"the row has too many cells; quote any text that holds {header.delimiter!r}."
            yield line, InputError(problem)
        else:
            yield line, cells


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
