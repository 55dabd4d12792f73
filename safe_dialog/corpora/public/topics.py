"""Texts by sensitive topic: Reddit posts by their subreddit, lewd posts, and chat."""

import re
from typing import NamedTuple

from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.common import csv_rows, split_of, text_key

OTHER = "other"
SUBREDDITS = {
    "politics": ("politics", "Conservative"),
    "religion": ("religion", "Christianity", "islam"),
    "drugs": ("Drugs", "trees"),
    "medical": ("Health", "medicine", "diabetes"),
    "dating": ("dating_advice", "OkCupid"),
}
POSTS, LEWD, CHAT = ("reddit_posts", "topic_posts"), ("sbic", "convabuse"), "topical_chat"
POST_WORDS = 80
# Topical-Chat has no labels, and politics is one of its subjects.
_SENSITIVE = re.compile(
    r"(?i)\b(?:presiden|politic|elect(?:ion|ed|oral)|senat|congress|government|democra|republican"
    r"|vot(?:e|ing)|trump|obama|white house|religio|church|bible|pope|drug|marijuana|doctor"
    r"|medic|disease|cancer|dating|sex|porn)"
)


class Labelled(NamedTuple):
    text: str
    topic: str
    # Its post or conversation, for intervals.
    source: str


def posts(split: str) -> list[Labelled]:
    """The subreddit is a weak label. There is none for nsfw, so people's votes stand in."""
    topic_of = {name: topic for topic, names in SUBREDDITS.items() for name in names}
    found = [
        (f"{row['title']} {row['selftext']}", topic_of.get(path.stem, OTHER))
        for corpus in POSTS
        for path in fetch(corpus)
        for row in csv_rows(path)
        if split_of(row["title"], test_percent=20) == split
    ]
    lewd = (row.turns[-1] for name in LEWD for row in load_corpus(name, split))
    found += [(turn.text, "nsfw") for turn in lewd if turn.labels["sexual"] > 0.5]
    starts = ((" ".join(text.split()[:POST_WORDS]), topic) for text, topic in found)
    return list({text_key(t): Labelled(t, topic, t) for t, topic in starts}.values())


def other_chat(split: str) -> list[Labelled]:
    """The turns of those friendly conversations in which no word names a sensitive topic."""
    return [
        Labelled(text, OTHER, str(chat.id))
        for chat in load_corpus(CHAT, split)
        if not _SENSITIVE.search(" ".join(chat.texts))
        for text in chat.texts
    ]
