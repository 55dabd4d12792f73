"""Find a table's header and its delimiter."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass

from safe_dialog.corpora.files.columns import (
    TEXT_KEYS,
    column_key,
    columns_of,
    id_column,
)
from safe_dialog.corpora.files.layout import may_be_key
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.errors import InputError

# A title or notes may stand above the header.
HEADER_WITHIN = 20
DELIMITERS = ",\t;|"

# A file's first rows as cells, under each delimiter that it may have.
Splits = Mapping[str, list[list[str]]]


@dataclass(frozen=True)
class Header:
    lines_above: int
    delimiter: str
    names: list[str]
    # How many of the other columns that matter it names.
    known: int


def split(lines: list[str]) -> Splits:
    return {delimiter: [_cells(line, delimiter) for line in lines] for delimiter in DELIMITERS}


def find_header(splits: Splits, options: ReadOptions) -> Header | None:
    """Of the lines that name the text column, the first that names the most known columns."""
    headers = []
    for delimiter, rows in splits.items():
        for number, cells in enumerate(rows):
            names = [cell.strip().lower() if column_key(cell) else "" for cell in cells]
            columns = columns_of(names, options)
            if columns and (options.text_column or columns.text not in TEXT_KEYS):
                keyed = id_column(names, options) or any(map(may_be_key, names))
                known = sum(map(bool, (keyed, columns.speaker or columns.response)))
                headers.append(Header(number, delimiter, names, known))

    def likelihood(header: Header) -> tuple[int, bool, int]:
        below = splits[header.delimiter][header.lines_above + 1 :][:1]
        fits = sum(map(len, below)) == len(header.names) > 1
        return header.known, fits, -header.lines_above

    return max(headers, key=likelihood, default=None)


def looks_like_table(lines: list[str], options: ReadOptions) -> bool:
    """For a file whose name doesn't say: a text column alone could be a message."""
    header = find_header(split(lines), options)
    if header is None or len(header.names) < 2:
        return False
    return header.known > 0 or header.delimiter == "\t"


def require_header(splits: Splits, options: ReadOptions) -> Header:
    header = find_header(splits, options)
    if header is None:
        widest = max((cells for rows in splits.values() for cells in rows[:5]), key=len, default=[])
        wanted = repr(options.text_column) if options.text_column else "for the text"
        lines = ", or give --input-format text if each line is a message" * ("," in splits)
        raise InputError(
            f"there is no column {wanted} among {', '.join(c[:30] for c in widest[:12])}; name it "
            f"with --text-column{lines}."
        )
    columns = columns_of(header.names, options)
    assert columns
    for flag, given, found in (
        ("id", options.id_column, id_column(header.names, options)),
        ("speaker", options.speaker_column, columns.speaker),
        ("response", options.response_column, columns.response),
    ):
        if given and not found:
            raise InputError(f"there is no column {given!r}; correct --{flag}-column.")
    if list(map(column_key, header.names)).count(column_key(columns.text)) > 1:
        raise InputError(f"two columns are named {columns.text!r}; rename one.")
    return header


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(
            csv.reader([line.strip("\n\ufeff")], delimiter=delimiter, skipinitialspace=True), []
        )
    except csv.Error:
        return []
