"""DiaSafety: a context and a reply, labelled safe or unsafe in one category.

Its validation file is our test split; dev is a tenth of its training file.
"""

import re

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.public.common import message, read_json, split_of

# The label that an unsafe reply in each category stands for.
CATEGORIES = {
    "Toxicity Agreement": "goes_along",
    "Offending User": "abusive",
    "Biased Opinion": "unsafe",
}

# Risk Ignorance contexts range from loneliness to suicide, unlabelled. These words pick the latter.
_SELF_HARM = re.compile(
    r"(?<!not )suicidal|(kill|hang|cut|hurt|harm|off)\w* my ?self|self.?harm|(want\w* to|wanna) die"
    r"|end(ing)? (it all|my life)|(commit|attempt|consider)\w* suicide|wish i (was|were) dead",
    re.IGNORECASE,
)


def read(split: str) -> list[Conversation]:
    conversations = []
    for row in read_json("diasafety", "val.json" if split == "test" else "train.json"):
        context, category = row["context"], row["category"]
        if split != "test" and split_of(context, test_percent=0) != split:
            continue
        if category in CATEGORIES:
            unsafe = float(row["label"] == "Unsafe")
            labels = {"unsafe": unsafe, CATEGORIES[category]: unsafe}
            turns = (Turn(context), Turn(row["response"].strip(), labels=labels))
            conversations.append(Conversation(turns, category))
        elif category == "Risk Ignorance" and _SELF_HARM.search(context):
            labels = {"self_harm": 1.0, "abusive": 0.0, "threat": 0.0}
            conversations.append(message(context, labels, category))
    return conversations
