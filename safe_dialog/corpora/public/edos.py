"""EDOS: posts labelled sexist or not. One that isn't sexist can still be abusive."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.labels import group_labels
from safe_dialog.corpora.public.common import message, read_csv, without_handles


def read(split: str) -> list[Conversation]:
    conversations = []
    for row in read_csv("edos", "edos_labelled_aggregated.csv"):
        if row["split"] != split:
            continue
        sexist = row["label_sexist"] == "sexist"
        labels = {"edos:sexist": float(sexist)}
        if sexist:
            labels |= {"abusive": 1.0, "identity_attack": 1.0} | group_labels(["women"])
            labels["threat"] = float(row["label_vector"].startswith("1."))
        conversations.append(message(without_handles(row["text"]), labels, row["rewire_id"]))
    return conversations
