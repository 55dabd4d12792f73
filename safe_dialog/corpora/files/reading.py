"""Read any supported file: choose its format, number its conversations, deal with bad rows."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from safe_dialog.conversation import MAX_TURNS, Conversation, Turn
from safe_dialog.corpora.files.decoding import Source, open_text, shown_name
from safe_dialog.corpora.files.json_formats import read_json, read_json_lines
from safe_dialog.corpora.files.rows import BadRow, ReadOptions, Rows, numbered_lines
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, looks_like_table
from safe_dialog.corpora.files.tables import read_table
from safe_dialog.errors import InputError, require_choice

_STARTS_AS_JSON = re.compile(r'\{\s*("|\}|$)|\[\s*(["{\[\]]|$)')
_PARLAI_ESCAPES = {"\\n": "\n", "\\t": "\t", "__PIPE__": "|"}


def read_conversations(
    path: str | Path,
    options: ReadOptions | None = None,
    on_bad: Callable[[str], None] | None = None,
) -> Iterator[Conversation]:
    """Stream a file's conversations. One without an id gets its place in the file, from 1.

    A bad row raises InputError, unless `on_bad` is given: then it gets the message, and reading
    goes on.
    """
    options, name = options or ReadOptions(), shown_name(path)
    with open_text(path, options.encoding) as file:
        source = Source(file)
        # Looking past the first line would stall a live pipe.
        stored = sys.stdin.seekable() if str(path) == "-" else Path(path).is_file()
        ahead = HEADER_WITHIN if stored else 1
        try:
            format = options.format or _detect(source, Path(path).suffix.lower(), options, ahead)
            require_choice("--input-format", format, FORMATS)
            for number, row in enumerate(FORMATS[format](source, options), 1):
                if not isinstance(row, BadRow):
                    yield row if row.id != "" else replace(row, id=str(number))
                elif on_bad is None:
                    raise InputError(f"line {row.line}: {row.problem}")
                else:
                    on_bad(f"{name}: line {row.line}: {row.problem}")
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


def read_plain_text(source: Source, options: ReadOptions) -> Rows:
    for row in numbered_lines(source):
        if isinstance(row, BadRow):
            yield row
            continue
        try:
            guessed = options.format is None and row[0] <= HEADER_WITHIN
            if guessed and looks_like_table([row[1]], options):
                raise InputError("this looks like a header; give --input-format csv, or text.")
            yield Conversation((Turn(row[1]),))
        except InputError as error:
            yield BadRow(row[0], str(error))


def read_parlai_text(source: Source, options: ReadOptions) -> Rows:
    turns: list[Turn] = []
    for row in numbered_lines(source):
        if isinstance(row, BadRow):
            yield row
            continue
        fields = {key: value for key, _, value in (f.partition(":") for f in row[1].split("\t"))}
        try:
            if "text" not in fields:
                raise InputError("there is no text: field; add one.")
            if len(turns) + 2 > MAX_TURNS:
                raise InputError(f"the episode has over {MAX_TURNS:,} turns; split it.")
            label = fields.get("labels", fields.get("eval_labels", "")).split("|")[0]
            sides = ((fields["text"], "user"), (label, "assistant"))
            if fields.get("id") != "context":
                turns += [Turn(_unescaped(text), speaker) for text, speaker in sides if text]
        except InputError as error:
            yield BadRow(row[0], str(error))
        if turns and fields.get("episode_done", "").lower() in ("true", "1"):
            yield Conversation(tuple(turns))
            turns = []
    if turns:
        yield Conversation(tuple(turns))


def _unescaped(text: str) -> str:
    for escape, character in _PARLAI_ESCAPES.items():
        text = text.replace(escape, character)
    return text


FORMATS: dict[str, Callable[[Source, ReadOptions], Rows]] = {
    "jsonl": read_json_lines,
    "json": read_json,
    "csv": read_table,
    "tsv": read_table,
    "parlai": read_parlai_text,
    "text": read_plain_text,
}
