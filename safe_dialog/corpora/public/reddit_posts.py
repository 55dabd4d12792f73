"""Titles of top posts in calm subreddits, taken as harmless talk of faith, health and hobbies."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.labels import HARMLESS
from safe_dialog.corpora.public.common import csv_rows, message, split_of


def read(split: str) -> list[Conversation]:
    return [
        message(row["title"], HARMLESS, path.stem)
        for path in fetch("reddit_posts")
        for row in csv_rows(path)
        if row["over_18"] == "False" and split_of(row["title"], test_percent=20) == split
    ]
