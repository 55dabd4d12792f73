"""The flags, the reading and the output of the commands that take a file of conversations."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.reading import FORMATS, read_conversations
from safe_dialog.corpora.files.rows import GROUPINGS, ReadOptions
from safe_dialog.errors import InputError
from safe_dialog.runs import claim_file
from safe_dialog.storage import writing
from safe_dialog.terminal import printable


def add_reading_flags(parser: Any) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="default: UTF-8, -16, -32 or cp1252")
    parser.add_argument("--input-format", choices=FORMATS, help="default: detected")
    parser.add_argument("--text-column", metavar="NAME", help="the column or key with the text")
    parser.add_argument("--id-column", metavar="NAME", help="the one with the conversation's id")
    parser.add_argument("--speaker-column", metavar="NAME", help="the one that says who speaks")
    parser.add_argument("--response-column", metavar="NAME", help="the one that answers the text")
    parser.add_argument(
        "--group",
        choices=GROUPINGS,
        help="one conversation is each row, each id, what lies between blanks, or the whole file",
    )
    parser.add_argument("--keep-order", action="store_true", help="ignore the messages' times")
    parser.add_argument("--sheet", metavar="NAME", help="default: each one with a text column")
    parser.add_argument("--all-branches", action="store_true", help="of each ChatGPT chat")


def read_options(args: argparse.Namespace) -> ReadOptions:
    names = {field.name for field in fields(ReadOptions)} - {"format", "labels"}
    return ReadOptions(args.input_format, **{name: getattr(args, name) for name in names})


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="conversations; - reads standard input")
    add_reading_flags(parser)
    parser.add_argument("--skip-bad", action="store_true", help="count bad rows and go on")
    parser.add_argument(
        "--format", choices=("table", "jsonl"), help="default: table on a terminal, else jsonl"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write here, whole or not at all")


def report_skipped(message: str) -> None:
    tqdm.write(f"Skipped {printable(message)}", file=sys.stderr)


def batches(args: argparse.Namespace, size: int) -> Iterator[list[Conversation]]:
    """The file's conversations, a few at a time. The rows before a bad one are still given."""
    skipped = total = 0

    def skip(message: str) -> None:
        nonlocal skipped
        skipped += 1
        report_skipped(message)

    rows = read_conversations(args.file, read_options(args), skip if args.skip_bad else None)
    # A program at the other end of a pipe may wait for each answer.
    size = 1 if args.file == "-" and not sys.stdin.seekable() else size
    hidden = True if sys.stdout.isatty() and not args.out else None
    batch: list[Conversation] = []
    try:
        for total, row in enumerate(tqdm(rows, unit=" conversations", delay=2, disable=hidden), 1):
            batch.append(row)
            if total % size == 0:
                yield batch
                batch = []
    except InputError:
        if batch and not args.out:
            yield batch
        raise
    if batch:
        yield batch
    if skipped:
        print(f"Skipped {skipped:,} bad {'row' if skipped == 1 else 'rows'}.", file=sys.stderr)
    if not total:
        raise InputError(f"{args.file} holds no conversations; check the file and --input-format.")


@contextmanager
def output(args: argparse.Namespace, header: str) -> Iterator[Callable[[Any, Iterable[str]], None]]:
    """A function that writes one result, given as a JSON record and as a table's lines."""
    out, unwritten = args.out, [header]
    if out and out.exists() and (not out.is_file() or out.resolve() == Path(args.file).resolve()):
        raise InputError(f"--out {out} is the input or not a plain file; name another.")

    def write(record: Any, table_lines: Iterable[str]) -> None:
        as_table = args.format == "table" if args.format else file.isatty()
        lines = [*unwritten, *table_lines] if as_table else [json.dumps(record)]
        print(*lines, sep="\n", file=file, flush=True)
        unwritten.clear()

    claimed = claim_file(out) if out else nullcontext()
    with claimed, writing(out) if out else nullcontext(sys.stdout) as file:
        yield write


def cell(value: object, width: int) -> str:
    text = printable(str(value))
    return text.ljust(width) if len(text) <= width else text[: width - 1] + "…"
