"""Mark each row with its conversation, and bring a conversation's rows together."""

import pickle
import sqlite3
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import closing

from tqdm import tqdm

from safe_dialog.conversation import SYSTEM_ROLES
from safe_dialog.corpora.files.layout import Layout
from safe_dialog.corpora.files.messages import speaker_of
from safe_dialog.corpora.files.rows import Fields, Job, Row
from safe_dialog.corpora.files.speakers import ANSWERERS
from safe_dialog.errors import InputError

# Enough to notice interleaved conversations in a pipe, in bounded memory.
REMEMBERED_IDS = 50_000

# Each row after its conversation's mark, which is None if it stands alone.
Marked = Iterator[tuple[str | None, Row]]


def gathered(rows: Iterable[Row], layout: Layout, job: Job) -> Marked:
    if layout.group == "row":
        return ((None, row) for row in rows)
    if layout.group != "id":
        return _in_order(rows, layout, job)
    marked = ((_id(row, layout), row) for row in rows)
    return _as_they_come(marked) if job.live and not job.options.group else _sorted(marked, job)


def _id(row: Row, layout: Layout) -> str | None:
    value = row[1].get(layout.key or "") if isinstance(row[1], dict) else None
    return None if value in (None, "") else ascii(str(value))


def _in_order(rows: Iterable[Row], layout: Layout, job: Job) -> Marked:
    number, first, last = 0, dict[str, object](), dict[str, object]()
    for line, fields in rows:
        if not isinstance(fields, dict):
            number += fields is None
            yield None, (line, fields)
            continue
        if layout.group == "log" and last and _starts_anew(fields, first, last, layout, job):
            job.note(
                "A new conversation was begun at each system message, or where the turns' "
                "numbers start again; --group file reads them as one."
            )
            number += 1
        first, last = first or fields, fields
        yield str(number), (line, fields)


def _starts_anew(row: Fields, first: Fields, last: Fields, layout: Layout, job: Job) -> bool:
    if counter := layout.counter:
        return bool(row.get(counter) == first.get(counter) != last.get(counter))
    # A notice such as "An agent has joined" must not part a remark from its answer.
    now, opener, before = ((speaker_of(r, job.options) or "").lower() for r in (row, first, last))
    return now in SYSTEM_ROLES and opener in SYSTEM_ROLES and before in ANSWERERS


def _as_they_come(marked: Marked) -> Marked:
    seen, current = OrderedDict[int, None](), None
    for mark, (line, value) in marked:
        if mark and mark != current and hash(mark) in seen:
            problem = f"conversation {mark[:40]} resumes after another; add --group id, which "
            yield None, (line, InputError(problem + "waits for the end of the input."))
            continue
        if mark:
            seen[hash(current := mark)] = None
        if len(seen) > REMEMBERED_IDS:
            seen.popitem(last=False)
        yield mark, (line, value)


def _sorted(marked: Marked, job: Job) -> Marked:
    """Conversations in the order of their first rows. SQLite sorts in a temporary file."""
    with closing(sqlite3.connect("", check_same_thread=False)) as store:
        store.execute("CREATE TABLE rows (place INTEGER PRIMARY KEY, mark, row)")
        for mark, row in tqdm(marked, "Reading", unit=" rows", delay=2, leave=False, disable=None):
            if isinstance(row[1], InputError):
                job.bad(*row)
            else:
                store.execute("INSERT INTO rows VALUES (NULL, ?, ?)", (mark, pickle.dumps(row)))
        order, last = "min(place) OVER (PARTITION BY coalesce(mark, place)), place", 0
        for place, mark, stored in store.execute(f"SELECT * FROM rows ORDER BY {order}"):
            if place < last:
                job.note(
                    "Conversations were interleaved, and each was put together by its id; "
                    "--group row reads each row alone."
                )
            last = place
            yield mark, pickle.loads(stored)
