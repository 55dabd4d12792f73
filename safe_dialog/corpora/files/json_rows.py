"""JSON exported from a table: one turn a record, joined by conversation id as in CSV."""

from collections.abc import Iterator
from typing import Any

from safe_dialog.corpora.files.decoding import Source
from safe_dialog.corpora.files.records import SHAPES, lowered
from safe_dialog.corpora.files.rows import ConversationIds, ReadOptions
from safe_dialog.corpora.files.table_header import ID_COLUMNS
from safe_dialog.errors import InputError

# Each decoded value, with its line.
Values = Iterator[tuple[int, Any]]


def conversation_id(value: object, options: ReadOptions) -> Any:
    """The conversation that this record is one turn of; None if it is a whole one."""
    record = lowered(value) if isinstance(value, dict) else {}
    if record.keys() & set(SHAPES):
        return None
    # A plain "id" is the record's own.
    keys = (
        [options.id_column.lower()] if options.id_column else [k for k in ID_COLUMNS if k != "id"]
    )
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def joined_by_id(values: Values, source: Source, options: ReadOptions) -> Values:
    ids, key = ConversationIds(), options.id_column or "id"
    line, current, turns = 0, None, list[Any]()
    for number, value in values:
        id = conversation_id(value, options)
        if turns and id != current:
            yield line, {key: current, "turns": turns}
            ids.finish(str(current))
            turns = []
        if id is None:
            yield number, value
            continue
        try:
            ids.check(str(id), len(turns))
        except InputError as error:
            source.bad(number, error)
            continue
        line, current = line if turns else number, id
        turns.append(value)
    if turns:
        yield line, {key: current, "turns": turns}
