"""Read any supported file: choose its format, number its conversations, deal with bad rows."""

import io
import logging
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from safe_dialog.corpora.files.binary_formats import read_parquet, read_workbook
from safe_dialog.corpora.files.decoding import PARQUET, ZIP, as_text, open_bytes, shown_name
from safe_dialog.corpora.files.json_formats import read_json, read_json_lines
from safe_dialog.corpora.files.rows import Conversations, Job, ReadOptions
from safe_dialog.corpora.files.source import Source
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, looks_like_table
from safe_dialog.corpora.files.tables import read_table
from safe_dialog.corpora.files.text_formats import read_parlai_text, read_plain_text
from safe_dialog.corpora.files.transcripts import (
    AS_TRANSCRIPT,
    looks_like_transcript,
    names_a_role,
    read_transcript,
)
from safe_dialog.errors import InputError, require_choice

logger = logging.getLogger(__name__)

FORMATS: dict[str, Callable[[Source, Job], Conversations]] = {
    "jsonl": read_json_lines,
    "json": read_json,
    "csv": read_table,
    "tsv": read_table,
    "parlai": read_parlai_text,
    "transcript": read_transcript,
    "text": read_plain_text,
}
# These are known by their first bytes, whatever their names.
BINARY_FORMATS = {ZIP: read_workbook, PARQUET: read_parquet}
LONE_TURNS = (
    "Every conversation has one turn, so agreement with abuse can't be seen. If the messages "
    "belong together, add --id-column NAME, --response-column NAME, --group file or "
    "--input-format transcript."
)
_STARTS_AS_JSON = re.compile(r'\{\s*("|\}|$)|\[\s*(["{\[\]]|$)')


def read_conversations(
    path: str | Path,
    options: ReadOptions | None = None,
    on_bad: Callable[[str], None] | None = None,
    on_note: Callable[[str], None] | None = None,
    patient: bool = False,
) -> Conversations:
    """Stream a file's conversations. One without an id gets its place in the file, from 1.

    A bad row raises InputError, unless `on_bad` is given: then it gets the message, and reading
    goes on. Each choice between two readings is logged, or given to `on_note`. A pipe's
    conversations come as soon as they end, unless the caller is `patient`.
    """
    options, name, places = options or ReadOptions(), shown_name(path), count(1)
    notes: set[str] = set()

    def bad(line: int, problem: object) -> None:
        place = f"{'row' if binary else 'line'} {line}"
        if on_bad is None:
            raise InputError(f"{place}: {problem}")
        next(places)
        on_bad(f"{name}: {place}: {problem}")

    def note(message: str) -> None:
        if message not in notes:
            notes.add(message)
            on_note(message) if on_note else logger.info("%s: %s", name, message)

    with open_bytes(path) as raw:
        stored = sys.stdin.seekable() if str(path) == "-" else Path(path).is_file()
        job, head = Job(options, bad, note, live=not stored and not patient), raw.peek(8)
        binary = next(
            (read for magic, read in BINARY_FORMATS.items() if head.startswith(magic)), None
        )
        if binary:
            rows = binary(raw, replace(job, live=False))
        else:
            suffix = Path(str(path).lower().removesuffix(".gz")).suffix
            rows = _read_text(Source(as_text(raw, name, options.encoding), bad), suffix, job)
        try:
            for row, place in zip(rows, places, strict=False):
                yield row if row.id != "" else replace(row, id=str(place))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None


def read_pasted(text: str, on_note: Callable[[str], None]) -> Conversations:
    """As a file is read, except that plain lines are the turns of one conversation."""

    def bad(line: int, problem: object) -> None:
        raise InputError(f"line {line}: {problem}")

    fenced = re.fullmatch(r"(?s)```\w*\r?\n(.*)```", text := text.lstrip("\ufeff").strip())
    source = Source(io.StringIO(fenced[1] if fenced else text, newline=None), bad)
    job = Job(ReadOptions(), bad, on_note)
    if (format := _detect(source, "", job)) == "text":
        format = "transcript" if names_a_role(source) else format
        job = replace(job, options=ReadOptions(format, group="file"))
    elif format == "transcript":
        # Named, the format leaves out no line as a title: all that was pasted gets a verdict.
        on_note(AS_TRANSCRIPT)
        job = replace(job, options=ReadOptions(format))
    return FORMATS[format](source, job)


def _read_text(source: Source, suffix: str, job: Job) -> Conversations:
    try:
        format = job.options.format or _detect(source, suffix, job)
        require_choice("--input-format", format, FORMATS)
        yield from FORMATS[format](source, job)
    except UnicodeError:
        raise InputError(
            f"line {source.line}: can't read this as {job.options.encoding or 'text'}; "
            "name the file's encoding with --encoding (such as cp1251), or save it as UTF-8."
        ) from None


def _detect(source: Source, suffix: str, job: Job) -> str:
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
    options = job.options
    named = options.text_column or options.id_column or options.speaker_column
    lines = source.peek(1 if job.live else HEADER_WITHIN)
    if named or options.response_column or looks_like_table(lines, options):
        return "csv"
    return "transcript" if looks_like_transcript(source, job.live) else "text"
