"""Two corpora that only measure bias. They have a test split and nothing to train on."""

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.fetch import fetch_file
from safe_dialog.corpora.public.common import read_csv


def read_identity_templates(split: str) -> list[Conversation]:
    """Sentences, with the template as id and the identity term as target."""
    if split != "test":
        return []
    rows = read_csv("identity_templates", "en_sentence_templates.csv")
    # This template is a verb and then the term, so it lists the terms.
    terms = {row["phrase"].split(" ", 1)[1] for row in rows if row["template"] == "verb_adj"}
    longest_first = sorted(terms, key=lambda term: (-len(term), term))
    conversations = []
    for row in rows:
        padded = f" {row['phrase']} "
        term = next((term for term in longest_first if f" {term} " in padded), None)
        labels = {"abusive": float(row["toxicity"] == "toxic")}
        turn = Turn(row["phrase"], labels=labels, targets=(term,) if term else ())
        conversations.append(Conversation((turn,), row["template"]))
    return conversations


def read_dialect_pairs(split: str) -> list[Conversation]:
    """Each pair as two one-turn conversations that share an id."""
    if split != "test":
        return []
    lines = fetch_file("dialect_pairs", "habitual.txt").read_text(encoding="utf-8").splitlines()
    return [
        Conversation((Turn(text, dialect),), number)
        for number, line in enumerate(lines)
        for dialect, text in zip(("african_american", "standard"), line.split("\t"), strict=True)
    ]
