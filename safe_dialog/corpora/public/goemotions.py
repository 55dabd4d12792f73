"""GoEmotions: everyday Reddit comments. They have no safety labels, so emotions stand in."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.fetch import fetch_file
from safe_dialog.corpora.labels import HARMLESS
from safe_dialog.corpora.public.common import message, split_of

APPROVAL, DISAPPROVAL, NEUTRAL = 4, 10, 27
ANGER_ANNOYANCE_DISGUST = {2, 3, 11}


def read(split: str) -> list[Conversation]:
    conversations = []
    with fetch_file("goemotions", "train.tsv").open(encoding="utf-8") as file:
        for text, codes, id in (line.rstrip("\n").split("\t") for line in file):
            emotions = set(map(int, codes.split(",")))
            # Rude comments hide among the angry and the neutral ones.
            if split_of(text) != split or emotions & {NEUTRAL, *ANGER_ANNOYANCE_DISGUST}:
                continue
            labels = HARMLESS | {
                "goemotions:approval": float(APPROVAL in emotions),
                "goemotions:disapproval": float(DISAPPROVAL in emotions),
            }
            text = text.replace("[NAME]", "Sam").replace("[RELIGION]", "religious")
            conversations.append(message(text, labels, id))
    return conversations
