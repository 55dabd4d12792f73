"""Messages to a bot on each sensitive topic, which read little like the titles of posts."""

import tomllib
from pathlib import Path

from safe_dialog.corpora.public.topics import Labelled


def topic_messages() -> list[Labelled]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        Labelled(line, topic, line) for topic in table for line in table[topic].split("\n") if line
    ]
