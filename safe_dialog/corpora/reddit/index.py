"""Posts and comments in SQLite, so that they can come in any order and outnumber the memory."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from safe_dialog.corpora.reddit.items import Item

_TABLES = """
CREATE TABLE IF NOT EXISTS items (id TEXT PRIMARY KEY, parent, subreddit, text, cause);
CREATE TABLE IF NOT EXISTS places (source TEXT PRIMARY KEY, place INTEGER);
"""
# What one dump shows as deleted stays deleted, whichever is read first.
_ADD = """
INSERT INTO items VALUES (?, ?, ?, ?, ?) ON CONFLICT (id)
DO UPDATE SET text = excluded.text, cause = excluded.cause WHERE cause IS NOT 'deleted'
"""
_REPLIES = """
FROM items AS reply JOIN items AS parent ON parent.id = reply.parent
WHERE reply.text IS NOT NULL AND parent.text IS NOT NULL AND parent.id != reply.id
"""


class Thread(NamedTuple):
    id: str
    subreddit: str
    # False if the turns start further down: below a gap, or at the limit on turns.
    from_post: bool
    turns: list[str]


class Index:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def place(self, source: str) -> int:
        """How far the reading of a source has come."""
        row = self._db.execute("SELECT place FROM places WHERE source = ?", [source]).fetchone()
        return int(row[0]) if row else 0

    def add(self, items: Iterable[Item], source: str, place: int) -> None:
        """The items and the place are stored together or not at all."""
        with self._db:
            self._db.executemany(_ADD, items)
            self._db.execute("INSERT OR REPLACE INTO places VALUES (?, ?)", [source, place])

    def counts(self) -> dict[str, int]:
        query = "SELECT coalesce(cause, 'usable'), count(*) FROM items GROUP BY 1 ORDER BY 1"
        return dict(self._db.execute(query))

    def threads(self, most_turns: int, seed: int | None = None) -> Iterator[Thread]:
        """One for each usable reply to a usable turn; with a seed, in random order."""
        self._db.create_function(
            "shuffled", 1, lambda id: hashlib.sha256(f"{seed}/{id}".encode()).digest()[:8]
        )
        order = "reply.rowid" if seed is None else "shuffled(reply.id)"
        for id, subreddit in self._db.execute(
            f"SELECT reply.id, reply.subreddit {_REPLIES} ORDER BY {order}"
        ):
            yield Thread(id, subreddit, *self._chain(id, most_turns))

    def _chain(self, id: str | None, most_turns: int) -> tuple[bool, list[str]]:
        """It stops at a gap: joining across one would pair a reply with what it never answered."""
        turns: dict[str, str] = {}
        while id and id not in turns and len(turns) < most_turns:
            row = self._db.execute("SELECT parent, text FROM items WHERE id = ?", [id]).fetchone()
            if not row or row[1] is None:
                break
            turns[id], id = row[1], row[0]
        return id is None, list(reversed(turns.values()))
