"""Davidson et al.'s tweets.

Its "offensive" class over-flags African-American English, so it trains only a head of its own.
"""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.public.common import message, read_csv, split_of, without_handles


def read(split: str) -> list[Conversation]:
    conversations = []
    for row in read_csv("davidson", "labeled_data.csv"):
        if split_of(row["tweet"]) != split:
            continue
        hate, neither = (int(row[key]) / int(row["count"]) for key in ("hate_speech", "neither"))
        labels = {"davidson:hate": hate, "davidson:neither": neither}
        if hate > 0.5 or neither == 1:
            labels["abusive"] = float(hate > 0.5)
        conversations.append(message(without_handles(row["tweet"]), labels))
    return conversations
