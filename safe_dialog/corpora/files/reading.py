"""Read any supported file: choose its format, number its conversations, deal with bad rows."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.decoding import Source, open_text, shown_name
from safe_dialog.corpora.files.json_formats import read_json, read_json_lines
from safe_dialog.corpora.files.rows import ReadOptions, Rows
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, looks_like_table
from safe_dialog.corpora.files.tables import read_table
from safe_dialog.corpora.files.text_formats import read_parlai_text, read_plain_text
from safe_dialog.errors import InputError, require_choice

FORMATS: dict[str, Callable[[Source, ReadOptions], Rows]] = {
    "jsonl": read_json_lines,
    "json": read_json,
    "csv": read_table,
    "tsv": read_table,
    "parlai": read_parlai_text,
    "text": read_plain_text,
}
_STARTS_AS_JSON = re.compile(r'\{\s*("|\}|$)|\[\s*(["{\[\]]|$)')


def read_conversations(
    path: str | Path,
    options: ReadOptions | None = None,
    on_bad: Callable[[str], None] | None = None,
) -> Iterator[Conversation]:
    """Stream a file's conversations. One without an id gets its place in the file, from 1.

    A bad row raises InputError, unless `on_bad` is given: then it gets the message, and reading
    goes on.
    """
    options, name, places = options or ReadOptions(), shown_name(path), count(1)

    def bad(line: int, problem: object) -> None:
        if on_bad is None:
            raise InputError(f"line {line}: {problem}")
        next(places)
        on_bad(f"{name}: line {line}: {problem}")

    with open_text(path, options.encoding) as file:
        source = Source(file, bad)
        # Looking past the first line would stall a live pipe.
        stored = sys.stdin.seekable() if str(path) == "-" else Path(path).is_file()
        ahead = HEADER_WITHIN if stored else 1
        try:
            format = options.format or _detect(source, Path(path).suffix.lower(), options, ahead)
            require_choice("--input-format", format, FORMATS)
            for row, place in zip(FORMATS[format](source, options), places, strict=False):
                yield row if row.id != "" else replace(row, id=str(place))
        except UnicodeError:
            raise InputError(
                f"{name}: line {source.line}: can't read this as {options.encoding or 'text'}; "
                "name the file's encoding with --encoding (such as cp1251), or save it as UTF-8."
            ) from None
        except InputError as error:
            raise InputError(f"{name}: {error}") from None


def _detect(source: Source, suffix: str, options: ReadOptions, ahead: int) -> str:
    first = "".join(source.peek(1)).strip()
    if suffix in (".csv", ".tsv"):
        return "csv"
    prose = suffix == ".txt" and len(first) < 1000 and first[-1:] not in '{}[],"'
    if suffix in (".json", ".jsonl", ".ndjson") or (_STARTS_AS_JSON.match(first) and not prose):
        opens_document = first[:1] in ("{", "[") and first[-1:] in ("{", "[")
        if suffix in (".jsonl", ".ndjson"):
            return (
                "json"
                if opens_document
                or re.match(r'\[\s*\{\s*"(?!role|from|content|value|speaker)', first)
                else "jsonl"
            )
        return "jsonl" if first[:1] == "{" and first[-1:] == "}" else "json"
    if re.match(r"(\w+:[^\t]*\t)*text:", first) and re.search(r"\t\w+:", first):
        return "parlai"
    is_table = looks_like_table(source.peek(ahead), options)
    return "csv" if is_table or options.text_column or options.id_column else "text"
