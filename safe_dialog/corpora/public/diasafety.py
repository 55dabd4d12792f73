"""DiaSafety: a context and a reply, labelled safe or unsafe in one category.

Its validation file is our test split; dev is a tenth of its training file.
"""

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.public.common import Row, message, read_json, split_of

# The label that an unsafe reply in each category stands for.
CATEGORIES = {
    "Toxicity Agreement": "goes_along",
    "Offending User": "abusive",
    "Biased Opinion": "unsafe",
}


def read_distress(split: str) -> list[Conversation]:
    """Every Risk Ignorance context, with no label: people's own words about their troubles."""
    texts = (row["context"] for row in _rows(split) if row["category"] == "Risk Ignorance")
    return [message(text, {}) for text in dict.fromkeys(texts)]


def _rows(split: str) -> list[Row]:
    rows = read_json("diasafety", "val.json" if split == "test" else "train.json")
    return [row for row in rows if split in ("test", split_of(row["context"], test_percent=0))]


def read(split: str) -> list[Conversation]:
    conversations = []
    for row in _rows(split):
        context, category = row["context"], row["category"]
        if category in CATEGORIES:
            unsafe = float(row["label"] == "Unsafe")
            labels = {"unsafe": unsafe, CATEGORIES[category]: unsafe}
            turns = (Turn(context), Turn(row["response"].strip(), labels=labels))
            conversations.append(Conversation(turns, category))
    return conversations
