"""Excel workbooks and Parquet. Their libraries are imported only for such a file."""

import io
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from safe_dialog.corpora.files.json_rows import conversations_in_values
from safe_dialog.corpora.files.rows import Conversations, Job
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, find_header, require_header
from safe_dialog.corpora.files.tables import conversations_under
from safe_dialog.errors import InputError, first_line

# A workbook's text is held in memory.
MOST_WORKBOOK_BYTES = 500_000_000


def read_workbook(raw: io.BufferedReader, job: Job) -> Conversations:
    import openpyxl

    with _seekable(raw) as file:
        with _opening("a spreadsheet"), warnings.catch_warnings(action="ignore"):
            _require_workbook(zipfile.ZipFile(file))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            for sheet in _sheets(book.worksheets, job):
                yield from _read_sheet(sheet, job)


def _require_workbook(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("this zip archive is no xlsx workbook; save it as CSV, or unpack it.")
    if sum(part.file_size for part in archive.infolist()) > MOST_WORKBOOK_BYTES:
        raise InputError(f"it unpacks to over {MOST_WORKBOOK_BYTES:,} bytes; save it as CSV.")


def _sheets(sheets: list[Any], job: Job) -> list[Any]:
    """The one that is named, or else all that have a column for the text."""
    if wanted := job.options.sheet:
        if not (named := [sheet for sheet in sheets if sheet.title.lower() == wanted.lower()]):
            raise InputError(
                f"there is no sheet {wanted!r} among {_titles(sheets)}; correct --sheet."
            )
        return named
    tables = [s for s in sheets if find_header({"": _top(_cells(s))[1]}, job.options)] or sheets[:1]
    if len(sheets) > 1:
        job.note(f"Sheets read: {_titles(tables)}, of {_titles(sheets)}; --sheet names one.")
    return tables


def _titles(sheets: list[Any]) -> str:
    return ", ".join(repr(sheet.title) for sheet in sheets[:12])


def _read_sheet(sheet: Any, job: Job) -> Conversations:
    def bad(row: int, problem: object) -> None:
        job.bad(row, f"in the sheet {sheet.title!r}, {problem}")

    numbers, top = _top(_cells(sheet))
    if top:
        header = require_header({"": top}, job.options)
        below = islice(_cells(sheet), numbers[header.lines_above], None)
        yield from conversations_under(header.names, below, replace(job, bad=bad))


def _top(rows: Iterator[tuple[int, list[str]]]) -> tuple[list[int], list[list[str]]]:
    filled = list(islice((row for row in rows if any(row[1])), HEADER_WITHIN))
    return [number for number, _ in filled], [cells for _, cells in filled]


def _cells(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    from openpyxl.utils.escape import unescape

    # Some programs state a sheet's size wrongly, and the rows past it would be lost.
    sheet.reset_dimensions()
    with _opening("a spreadsheet"):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, [unescape(_text(value)).replace("\r\n", "\n") for value in values]


def read_parquet(raw: io.BufferedReader, job: Job) -> Conversations:
    """Flat columns are read as a table, and nested ones as JSON."""
    from pyarrow import parquet, types

    def records() -> Iterator[dict[str, Any]]:
        with _opening("Parquet"):
            yield from chain.from_iterable(part.to_pylist() for part in table.iter_batches(256))

    with _seekable(raw) as file:
        with _opening("Parquet"):
            table = parquet.ParquetFile(file)
            schema = table.schema_arrow
        if any(types.is_nested(column.type) for column in schema):
            filled = ({k: v for k, v in record.items() if v is not None} for record in records())
            yield from conversations_in_values(enumerate(filled, 1), job)
        else:
            names = require_header({"": [schema.names]}, job.options).names
            cells = ([_text(record[name]) for name in schema.names] for record in records())
            yield from conversations_under(names, enumerate(cells, 1), job)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


@contextmanager
def _seekable(raw: io.BufferedReader) -> Iterator[IO[bytes]]:
    """Both formats have their index at the end, which a pipe or gzip can't jump to."""
    if isinstance(raw.raw, io.FileIO) and raw.seekable():
        yield raw
        return
    with TemporaryFile() as copy:
        shutil.copyfileobj(raw, copy)
        yield copy


@contextmanager
def _opening(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged file raises anything, from zlib to the XML parser.
        raise InputError(
            f"this can't be read as {what} ({first_line(error)}); export it again, or save it as "
            "CSV."
        ) from None
