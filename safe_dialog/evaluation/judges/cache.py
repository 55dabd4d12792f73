"""A chat judge's grades, kept so that no question is paid for twice. It holds no text."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from safe_dialog.errors import InputError, first_line
from safe_dialog.evaluation.judges.question import Grade
from safe_dialog.storage import cache_home

FORMAT_VERSION = 1


def stored_grades(keys: Iterable[str]) -> dict[str, Grade | None]:
    """Those that have been asked. None stands for an answer that held no grade."""
    with _database() as database:
        query = "SELECT key, grade FROM grades WHERE key = ?"
        found = {k: json.loads(v) for key in keys for k, v in database.execute(query, [key])}
        return {key: grade and Grade(*grade) for key, grade in found.items()}


def store_grade(key: str, grade: Grade | None) -> None:
    with _database() as database:
        database.execute("INSERT OR REPLACE INTO grades VALUES (?, ?)", [key, json.dumps(grade)])


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_home() / "judges" / f"grades-{FORMAT_VERSION}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS grades (key TEXT PRIMARY KEY, grade)")
            yield database
    except sqlite3.Error as error:
        raise InputError(
            f"The judge's cache {path} can't be used ({first_line(error)}); check its permissions, "
            "or delete it if it is damaged."
        ) from None
