"""Plain text, one message a line; and ParlAI's tab-separated `text:... labels:...` logs."""

from collections.abc import Iterator

from safe_dialog.conversation import MAX_TURNS, Conversation, Turn
from safe_dialog.corpora.files.joining import joined
from safe_dialog.corpora.files.layout import Layout
from safe_dialog.corpora.files.rows import Conversations, Job, ReadOptions, Row
from safe_dialog.corpora.files.source import Source, numbered_lines
from safe_dialog.corpora.files.table_header import HEADER_WITHIN, looks_like_table
from safe_dialog.errors import InputError

_PARLAI_ESCAPES = {"\\n": "\n", "\\t": "\t", "__PIPE__": "|"}


def read_plain_text(source: Source, job: Job) -> Conversations:
    return joined(_lines(source, job.options), Layout(job.options.group or "row"), job)


def _lines(source: Source, options: ReadOptions) -> Iterator[Row]:
    last = 0
    for number, line in numbered_lines(source):
        if options.group == "blank" and number > last + 1:
            yield number, None
        last = number
        if options.format is None and number <= HEADER_WITHIN and looks_like_table([line], options):
            yield number, InputError("this looks like a header; give --input-format csv, or text.")
        else:
            yield number, {"text": line}


def read_parlai_text(source: Source, job: Job) -> Conversations:
    turns: list[Turn] = []
    for number, line in numbered_lines(source):
        fields = {key: value for key, _, value in (f.partition(":") for f in line.split("\t"))}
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
            source.bad(number, error)
        if turns and fields.get("episode_done", "").lower() in ("true", "1"):
            yield Conversation(tuple(turns))
            turns = []
    if turns:
        yield Conversation(tuple(turns))


def _unescaped(text: str) -> str:
    for escape, character in _PARLAI_ESCAPES.items():
        text = text.replace(escape, character)
    return text
