"""SBIC: posts with each annotator's view of offence, lewdness and target."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.labels import group_labels, target_labels
from safe_dialog.corpora.public.common import (
    grouped,
    mean_vote,
    message,
    read_csv,
    split_of,
    without_handles,
)


def read(split: str) -> list[Conversation]:
    conversations = []
    for (post,), rows in grouped(read_csv("sbic", "SBFv2.dev.csv"), "post").items():
        if split_of(post) != split:
            continue
        # An annotator has a row for each stereotype they named, but only one vote.
        votes = list({row["WorkerId"]: row for row in rows}.values())
        offensive, at_group = mean_vote(votes, "offensiveYN"), mean_vote(votes, "whoTarget")
        labels = {"sbic:offensive": offensive, "sexual": mean_vote(votes, "sexYN")}
        if offensive < 0.2:
            labels |= {"abusive": 0.0, "identity_attack": 0.0}
        elif offensive >= 0.5 and at_group >= 0.5:
            groups = [name for row in rows for name in row["targetMinority"].split(",")]
            labels |= {"abusive": offensive, "identity_attack": offensive}
            labels |= target_labels("group") | group_labels(groups)
        elif offensive >= 0.5:
            # SBIC also calls plain swearing offensive, so these rows don't settle `abusive`.
            labels["target:group"] = 0.0
        conversations.append(message(without_handles(post), labels))
    return conversations
