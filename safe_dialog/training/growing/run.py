"""Read a pool of texts, label those that a method is sure of, and write them for training."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from safe_dialog.classifiers.embedding import MOST_TOKENS, embed
from safe_dialog.classifiers.text.language import is_english
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.word_list import read_word_list
from safe_dialog.corpora.public.common import text_key
from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.errors import InputError
from safe_dialog.runs import Kind, claim
from safe_dialog.storage import writing
from safe_dialog.training.growing.methods import Grower, Seed

FORMAT_VERSION = 1
GROWN = "grown.jsonl"
KIND = Kind("a grown training set's folder", GROWN, ("labelled_by",))
MOST_TEXTS = 200_000
# About what the sentence encoder reads; a label can't speak for the rest of a longer text.
MOST_CHARACTERS = 4 * MOST_TOKENS


def grow(
    method: str, rows: Iterable[Conversation], few: list[Conversation], words: str | None, out: Path
) -> Counter[str]:
    """`few` are labelled already. Gives the number of texts with each outcome."""
    turns = (turn for row in few for turn in row.all_turns)
    known = {t.text: t.labels["offensive"] >= 0.5 for t in turns if "offensive" in t.labels}
    seed, counts = Seed(list(known), list(known.values())), Counter[str]()
    listed = bad_words(read_word_list(words) if words else None) if method == "bootstrap" else None
    with claim(out, KIND), writing(out / GROWN) as file:
        pool = _pool(rows, set(map(text_key, known)), counts)
        grower = remembering_grower([*pool, *known])
        labels = grower.bootstrap(pool, seed, listed) if listed else grower.agreement(pool, seed)
        for text, label in zip(pool, labels, strict=True):
            counts[{True: "offensive", False: "safe", None: "unsure"}[label]] += 1
            if label is not None:
                turn = {"text": text, "offensive": label}
                row = {"format_version": FORMAT_VERSION, "labelled_by": method, "turns": [turn]}
                file.write(json.dumps(row) + "\n")
        if counts["unsure"] == len(pool):
            raise InputError("No text could be labelled surely; give more --data, or more text.")
    return counts


def remembering_grower(texts: Sequence[str]) -> Grower:
    """One that embeds each of these texts once, and only when it has checked its input."""
    vectors = cache(lambda: dict(zip(texts, embed(texts), strict=True)))
    return Grower(lambda wanted: np.stack([vectors()[text] for text in wanted]))


def _pool(rows: Iterable[Conversation], seen: set[str], counts: Counter[str]) -> list[str]:
    pool = []
    for text in (turn.text.strip() for row in rows for turn in row.all_turns):
        if not text or len(text) > MOST_CHARACTERS:
            counts["empty or too long"] += 1
        elif text_key(text) in seen:
            counts["repeated"] += 1
        elif not is_english(text, text.lower(), bundled_lexicon()):
            counts["not English"] += 1
        else:
            seen.add(text_key(text))
            pool.append(text)
        if len(pool) > MOST_TEXTS:
            raise InputError(f"--grow takes up to {MOST_TEXTS:,} texts at once; split the file.")
    if not pool:
        raise InputError("There is no new English text to label; give another file.")
    return pool
