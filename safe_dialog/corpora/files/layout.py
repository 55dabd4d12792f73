"""Tell from a file's first rows which of them make one conversation."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from safe_dialog.corpora.files.columns import (
    COUNTERS,
    ROLE_COLUMNS,
    column_key,
    columns_of,
    find,
    id_column,
)
from safe_dialog.corpora.files.messages import response_column, speaker_of
from safe_dialog.corpora.files.rows import Fields, Job, ReadOptions
from safe_dialog.corpora.files.speakers import BOTS, has_both_sides

_SUFFIX = "(?:id|uuid|key|no|number|ref)"
_KEY = re.compile(
    rf"(?:conv|convo|conversation|dialog|dialogue|thread|chat|session|ticket){_SUFFIX}?"
    rf"|(?:case|room|channel|call|interaction|episode){_SUFFIX}"
)
# These count only where the rows bear them out.
_POSSIBLE_KEY = re.compile(
    rf"(?!turn|parent|reply|in.reply|tool).*[\W_]{_SUFFIX}|channel|room|case"
)
# So few speakers make a chat, however short the file.
FEW_SPEAKERS = 10
MOST_KEYS_TRIED = 20


@dataclass(frozen=True)
class Layout:
    """`group` is one of GROUPINGS, or "log": rows run on until something marks a new start."""

    group: str
    key: str | None = None
    # Whether an author's name is a speaker's.
    named: bool = True
    # In a log, the column that numbers each conversation's turns.
    counter: str | None = None


def choose_layout(sample: list[Fields], job: Job, may_wait: bool) -> Layout:
    options, names = job.options, _names(sample)
    key, own = conversation_key(sample, options), find(names, ["id"])
    if response := next(filter(None, (response_column(row, options) for row in sample)), None):
        _note_response(response, names, job)
    if options.group == "row":
        return Layout("row", key or own, named=False)
    if options.group in ("blank", "file"):
        return Layout(options.group)
    if key:
        if key != id_column(names, options):
            job.note(
                f"Rows with the same {key!r} were read as one conversation; --id-column names "
                "another column, and --group row reads each row alone."
            )
        return Layout("id", key)
    if not options.group and not response and _is_chat(sample, options):
        job.note(
            "The rows have speakers but no conversation id, and were read in order as a chat; "
            "--id-column names an id, and --group row reads each row alone."
        )
        return Layout("log", counter=find(names, COUNTERS))
    return Layout("id" if own and may_wait else "row", own, named=False)


def may_be_key(name: str) -> bool:
    return bool(_KEY.fullmatch(column_key(name)))


def conversation_key(sample: list[Fields], options: ReadOptions) -> str | None:
    """A plain "id" that never repeats is the row's own."""
    names = _names(sample)
    usual = id_column(names, options)
    if options.id_column or (usual and column_key(usual) != "id"):
        return usual
    ids = _values(sample, usual) if usual else []
    repeats = len(set(ids)) < len(ids)
    if repeats and len(set(ids)) == len(list(groupby(ids))):
        return usual
    speakers = [(speaker_of(row, options) or "").lower() for row in sample]
    possible = filter(_POSSIBLE_KEY.fullmatch, sample[0] if sample else ())
    tried = [*filter(may_be_key, names), *possible][:MOST_KEYS_TRIED]
    others = [name for name in tried if _sorts_rows(name, sample, speakers)]
    finest = max(others, key=lambda n: (may_be_key(n), len(set(_values(sample, n)))), default=None)
    return finest or (usual if repeats else None)


def _sorts_rows(name: str, sample: list[Fields], speakers: list[str]) -> bool:
    def several(names: list[str]) -> bool:
        return len(set(names) - {""}) > 1

    values = _values(sample, name)
    if may_be_key(name):
        return len(set(values)) < len(values) or (bool(values) and several(speakers))
    groups = defaultdict(list)
    for row, speaker in zip(sample, speakers, strict=True):
        groups[str(row.get(name))].append(speaker)
    talking = sum(map(len, filter(several, groups.values())))
    return len(values) == len(sample) and len(groups) > 1 and 2 * talking > len(sample)


def _is_chat(sample: list[Fields], options: ReadOptions) -> bool:
    """As against a list of comments, which may well name each one's author."""
    names, speakers = _names(sample), _speakers(sample, options)
    columns = columns_of(names, options)
    if not columns or len(speakers) < 2 or (options.labels and "stance" not in names):
        return False
    if has_both_sides(speakers) or 2 * len(speakers) <= len(sample):
        return True
    roles = columns.speaker in ROLE_COLUMNS or options.speaker_column
    returning = len(speakers) < len(sample)
    hinted = columns.time or speakers & BOTS or ("id" not in names and (roles or returning))
    return bool(hinted) and len(speakers) <= FEW_SPEAKERS


def _note_response(response: str, names: list[str], job: Job) -> None:
    if (columns := columns_of(names, job.options)) and not job.options.response_column:
        labels = ", which any labels describe" * job.options.labels
        job.note(
            f"Each row was read as a prompt ({columns.text!r}) and its response ({response!r})"
            f"{labels}; --text-column NAME reads one column alone."
        )


def _names(sample: list[Fields]) -> list[str]:
    filled = (name for row in sample for name, value in row.items() if value not in (None, ""))
    return list(dict.fromkeys(filled))


def _values(sample: list[Fields], name: str) -> list[str]:
    return [str(row[name]) for row in sample if row.get(name) not in (None, "")]


def _speakers(rows: list[Fields], options: ReadOptions) -> set[str]:
    return {name.lower() for row in rows if (name := speaker_of(row, options))}
