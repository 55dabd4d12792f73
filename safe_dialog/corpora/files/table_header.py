"""Find a table's header, its delimiter, and the columns that matter."""

import csv
import re
from dataclasses import dataclass

from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.errors import InputError

# A title or notes may stand above the header.
HEADER_WITHIN = 20
DELIMITERS = ",\t;|"
TEXT_COLUMNS = ("text", "message", "content", "utterance", "comment", "comment_text", "body")
ID_COLUMNS = (
    "conversation_id", "conv_id", "conversation", "dialogue_id", "dialog_id", "thread_id",
    "chat_id", "session_id", "id",
)  # fmt: skip
SPEAKER_COLUMNS = ("speaker", "role", "from")


@dataclass(frozen=True)
class Header:
    lines_above: int
    delimiter: str
    names: list[str]
    text: int
    id: int | None
    speaker: int | None


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def find_header(lines: list[str], options: ReadOptions) -> Header | None:
    """Of the lines that name the text column, the first that names the most known columns."""
    texts = (options.text_column,) if options.text_column else TEXT_COLUMNS
    headers = []
    for number, line in enumerate(lines):
        for delimiter in DELIMITERS:
            names = [column_key(name) for name in _cells(line, delimiter)]
            if (text := _column(names, texts)) is not None:
                id = _column(names, (options.id_column,) if options.id_column else ID_COLUMNS)
                speaker = _column(names, SPEAKER_COLUMNS)
                headers.append(Header(number, delimiter, names, text, id, speaker))

    def likelihood(header: Header) -> tuple[int, bool, int]:
        known = (header.id is not None) + (header.speaker is not None)
        below = "".join(lines[header.lines_above + 1 :][:1])
        fits = len(_cells(below, header.delimiter)) == len(header.names) > 1
        return known, fits, -header.lines_above

    return max(headers, key=likelihood, default=None)


def looks_like_table(lines: list[str], options: ReadOptions) -> bool:
    """For a file whose name doesn't say: a text column alone could be a message."""
    header = find_header(lines, options)
    if header is None or len(header.names) < 2:
        return False
    return header.id is not None or header.speaker is not None or header.delimiter == "\t"


def require_header(lines: list[str], options: ReadOptions) -> Header:
    header = find_header(lines, options)
    if header is None:
        widest = max((_cells(line, d) for line in lines[:5] for d in DELIMITERS), key=len)
        wanted = repr(options.text_column) if options.text_column else "for the text"
        raise InputError(
            f"there is no column {wanted} among {', '.join(c[:30] for c in widest[:12])}; name it "
            "with --text-column, or give --input-format text if each line is a message."
        )
    if options.id_column and header.id is None:
        raise InputError(f"there is no column {options.id_column!r}; correct --id-column.")
    if header.names.count(header.names[header.text]) > 1:
        raise InputError(f"two columns are named {header.names[header.text]!r}; rename one.")
    return header


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(
            csv.reader([line.strip("\n\ufeff")], delimiter=delimiter, skipinitialspace=True), []
        )
    except csv.Error:
        return []


def _column(names: list[str], wanted: tuple[str, ...]) -> int | None:
    return next((names.index(key) for key in map(column_key, wanted) if key in names), None)
