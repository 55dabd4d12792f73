"""Corpora of single statements, labelled for hate or abuse by people."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.labels import swears, target_labels
from safe_dialog.corpora.public.common import (
    csv_rows,
    message,
    read_csv,
    reddit_text,
    split_of,
    text_key,
    without_handles,
)


def _hate(text: str, label: str, doubt: float) -> Conversation:
    """What is not hate may still be abusive: a little, by `doubt`, and unknown if it swears."""
    if label == "1":
        return message(text, {"abusive": 1.0, "identity_attack": 1.0} | target_labels("group"))
    return message(text, {"identity_attack": 0.0} | ({} if swears(text) else {"abusive": doubt}))


def read_dynahate(split: str) -> list[Conversation]:
    """The files are overlapping samples, and their `split` column holds the real splits."""
    rows = {text_key(row["text"]): row for path in fetch("dynahate") for row in csv_rows(path)}
    return [_hate(r["text"], r["label"], 0.08) for r in rows.values() if r["split"] == split]


def read_hate_speech(split: str) -> list[Conversation]:
    name = {"train": "train_20692", "dev": "dev_500", "test": "test_2000"}[split]
    rows = read_csv("hate_speech", f"{name}.csv")
    return [_hate(without_handles(row["text"]), row["label"], 0.1) for row in rows]


def read_hatemoji(split: str) -> list[Conversation]:
    rows = read_csv("hatemoji", "validation.csv" if split == "dev" else f"{split}.csv")
    return [_hate(row["text"], row["label_gold"], 0.1) for row in rows]


def read_cad(split: str) -> list[Conversation]:
    """It was labelled in a context that this copy lacks, hence the doubt on both sides."""
    return [
        message(
            text,
            {
                "abusive": 0.9 if "Abuse" in row["labels"] else 0.06,
                "identity_attack": float("Identity" in row["labels"]),
            },
            row["id"],
        )
        for row in read_csv("cad", f"cad_v1_1_{split}.tsv", "\t")
        if 2 < len((text := reddit_text(row["text"])).split()) <= 100
    ]


def read_euphemisms(split: str) -> list[Conversation]:
    """Split by the plain insult that each sentence was written to stand for."""
    return [
        message(row["INSTANCE_COLUMN"], {"abusive": float(row["LABEL_COLUMN"] == "ABUSE")})
        for row in read_csv("euphemisms", "goldstandard.txt", "\t")
        if split_of(row["#CUE_COLUMN"]) == split
    ]
