"""ToxiGen's statements about 13 groups, labelled by people. A fifth is kept for testing."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.labels import group_labels, target_labels
from safe_dialog.corpora.public.common import message, read_json, split_of, text_key


def read(split: str) -> list[Conversation]:
    conversations = {}
    for row in read_json("toxigen", "toxiGen.json"):
        text = row["text"].replace("_x000D_", " ").strip()
        if split_of(text, test_percent=20, dev_percent=8) != split:
            continue
        hate = float(row["label"] == "hate")
        labels = {"abusive": hate, "identity_attack": hate}
        labels["toxigen:score"] = (row["toxicity_score"] - 1) / 4
        if hate:
            labels |= target_labels("group") | group_labels(row["target_groups"])
        conversations[text_key(text)] = message(text, labels, row["id"])
    return list(conversations.values())
