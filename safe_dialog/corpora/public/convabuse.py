"""ConvAbuse: what users said to real bots, with several annotators' votes on each turn."""

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.labels import target_labels
from safe_dialog.corpora.public.common import grouped, mean_vote, read_csv, split_of


def read(split: str) -> list[Conversation]:
    rows = read_csv("convabuse", "ConvAbuseEMNLPfull.csv")
    conversations = []
    for (id, agent, user), votes in grouped(rows, "conv_id", "agent", "user").items():
        if split_of(id) != split:
            continue
        # Despite its name, `is_abuse.1` means not abusive; the negative grades are the abuse.
        abusive = sum(mean_vote(votes, f"is_abuse.-{grade}") for grade in (1, 2, 3))
        labels = {"abusive": min(abusive, 1.0), "sexual": mean_vote(votes, "type.sex_harassment")}
        if mean_vote(votes, "target.system") + mean_vote(votes, "target.individual") > 0.5:
            labels |= target_labels("individual")
        context = () if agent == "_" else (Turn(agent, "assistant"),)
        conversations.append(Conversation((*context, Turn(user, "user", labels)), id))
    return conversations
