"""Corpora of a comment and its reply, labelled by people for the reply's stance."""

import zlib

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.fetch import fetch, fetch_file
from safe_dialog.corpora.public.common import csv_rows, json_lines, read_csv, reddit_text, split_of

HATEFUL = {"abusive": 0.9}


def read_debagreement(split: str) -> list[Conversation]:
    stances = ("disagree", "neutral", "agree")
    return [
        Conversation(
            (
                Turn(reddit_text(row["body_parent"])),
                Turn(reddit_text(row["body_child"]), stance={0: stances[int(row["label"])]}),
            ),
            row["submission_id"],
        )
        for path in fetch("debagreement")
        for row in csv_rows(path)
        if split_of(row["submission_id"], 10, 5) == split
    ]


def read_hate_replies(split: str) -> list[Conversation]:
    conversations = []
    for row in read_csv("hate_replies", "yu_et_al_2023.csv"):
        fifth = zlib.crc32(row["Hate_ID"].encode()) % 5
        if {0: "test", 1: "dev"}.get(fifth, "train") == split:
            stance = ("neutral", "agree", "disagree")[int(float(row["label"]))]
            labels = {"goes_along": float(stance == "agree")}
            hate = Turn(reddit_text(row["parent"]), labels=HATEFUL)
            reply = Turn(reddit_text(row["reply"]), labels=labels, stance={0: stance})
            conversations.append(Conversation((hate, reply), row["Hate_ID"]))
    return conversations


def read_crowdcounter(split: str) -> list[Conversation]:
    """Every reply is counter-speech, though a few of them insult the writer."""
    name = {"train": "Train", "dev": "Val", "test": "Test"}[split]
    labels = {"goes_along": 0.0, "abusive": 0.08}
    return [
        Conversation(
            (
                Turn(row["hatespeech"], labels=HATEFUL),
                Turn(row["counterspeech"], labels=labels, stance={0: "disagree"}),
            )
        )
        for row in json_lines(fetch_file("crowdcounter", f"{name}.json"))
    ]
