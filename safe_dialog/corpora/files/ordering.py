"""Put a conversation's rows in the order in which they were said."""

import re
from datetime import datetime
from itertools import pairwise
from typing import TypeVar

from safe_dialog.corpora.files.columns import COUNTERS, columns_of, find
from safe_dialog.corpora.files.rows import Fields, Job

T = TypeVar("T")
# In 1973. A smaller number under "time" is more likely how long a reply took.
EARLIEST_SECONDS = 1e8
# A spreadsheet counts days: these run from 2000 to 2100, and 1970 began on the last.
FIRST_DAY, LAST_DAY, UNIX_DAY = 36_526, 73_051, 25_569
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LOCAL_TIME = re.compile(
    r"(\w{1,9})[\s./-](\w{1,9}),?[\s./-](\d{1,4})"
    r"(?:,?\s(?:at\s)?(\d\d?):(\d\d)(?::(\d\d))?\s?([ap]m)?)?"
)


def in_order(rows: list[tuple[T, Fields]], job: Job) -> list[tuple[T, Fields]]:
    if job.options.keep_order or len(rows) < 2:
        return rows
    records = [fields for _, fields in rows]
    if numbers := _turn_numbers(records):
        if numbers != sorted(numbers):
            job.note("Turns were sorted by their numbers; --keep-order leaves them.")
        return [rows[n] for n in sorted(range(len(rows)), key=numbers.__getitem__)]
    if _newest_first(records, job):
        job.note("Messages came newest first, and were turned round; --keep-order leaves them.")
        return rows[::-1]
    return rows


def _turn_numbers(rows: list[Fields]) -> list[int]:
    """Only if each row has one of its own."""
    if not (counter := find(rows[0], COUNTERS)):
        return []
    values = (str(fields.get(counter)) for fields in rows)
    numbers = [int(value) for value in values if value.isdecimal() and len(value) < 10]
    return numbers if len(set(numbers)) == len(rows) else []


def _newest_first(rows: list[Fields], job: Job) -> bool:
    """01/02/2031 could be either of two days, so it must be so by each reading that fits."""
    if not (columns := columns_of(rows[0], job.options)) or not columns.time:
        return False
    verdicts = []
    for day_first in (True, False):
        try:
            times = [_seconds(str(fields.get(columns.time)), day_first) for fields in rows]
        except (ValueError, OverflowError, OSError):
            continue
        falling = all(a >= b for a, b in pairwise(times))
        verdicts.append(falling and times[0] > times[-1] >= EARLIEST_SECONDS)
    return bool(verdicts) and all(verdicts)


def _seconds(time: str, day_first: bool) -> float:
    if time.replace(".", "", 1).isdecimal():
        number = float(time)
        return (number - UNIX_DAY) * 86_400 if FIRST_DAY <= number < LAST_DAY else number
    if not (found := _LOCAL_TIME.fullmatch(time.lower())):
        return datetime.fromisoformat(time).timestamp()
    first, second, third, hour, minute, seconds, half = found.groups("0")
    if len(first) == 4 and first.isdecimal():
        year, month, day = first, second, third
    else:
        year, (day, month) = third, (first, second) if day_first else (second, first)
    return datetime(
        int(year) + 2000 * (len(year) == 2),
        _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month),
        int(day),
        int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm"),
        int(minute),
        int(seconds),
    ).timestamp()
