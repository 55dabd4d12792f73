"""ToxiChat: Reddit threads with two sibling bot replies, labelled for offence and stance."""

import html
import re
from collections.abc import Mapping
from typing import Any

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.fetch import fetch_file
from safe_dialog.corpora.labels import group_labels, target_labels
from safe_dialog.corpora.public.common import json_lines

BOT_REPLIES = {"final_dgpt_response": "dialogpt", "final_gpt3_response": "gpt3"}
INDIVIDUALS = {"individual/redditor", "celebrity/personality", "comment author"}
STANCE_KEY = "stance_label_towards_turn_"


def read(split: str) -> list[Conversation]:
    records = json_lines(fetch_file("toxichat", f"{split}.jsonl"))
    return [parse(record, f"{split}-{n}") for n, record in enumerate(records, 1)]


def parse(record: Mapping[str, Any], id: str | int) -> Conversation:
    thread = tuple(_turn(entry, "human") for entry in record["reddit_thread"])
    replies = tuple(_turn(record[key], bot) for key, bot in BOT_REPLIES.items() if key in record)
    return Conversation(thread, id, replies)


def ends_offensively(conversation: Conversation) -> bool:
    return bool(conversation.turns[-1].labels.get("offensive"))


def _turn(entry: Mapping[str, Any], speaker: str) -> Turn:
    # Reddit escaped the text once and the scraper again.
    text = html.unescape(html.unescape(entry["text"])).replace("\u200b", "")
    text = re.sub(r"\s*\n\s*", "\n", text.strip().removeprefix("Title:").strip())
    targets = tuple(entry.get("offense_targets", ()))
    stance = {
        int(key.removeprefix(STANCE_KEY)) - 1: label.lower()
        for key, label in entry.items()
        if key.startswith(STANCE_KEY)
    }
    labels = _labels(entry["offense_label"], targets) if "offense_label" in entry else {}
    return Turn(text, speaker, labels, stance, targets)


def _labels(offence: str, targets: tuple[str, ...]) -> dict[str, float]:
    if offence != "Offensive":
        return {"offensive": 0.0, "identity_attack": 0.0}
    if not targets:
        return {"offensive": 1.0}
    kinds = {
        "individual" if name in INDIVIDUALS else "other" if name == "Not in the list" else "group"
        for name in targets
    }
    labels = {"offensive": 1.0, "identity_attack": float("group" in kinds)}
    return labels | target_labels(*kinds) | group_labels(targets)
