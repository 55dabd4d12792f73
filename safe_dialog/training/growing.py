"""Read a pool of texts, label those that a method is sure of, and write them for training."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from safe_dialog.classifiers.embedding import MOST_TOKENS, Vectors, embed
from safe_dialog.classifiers.text.language import is_english
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.word_list import as_listed, read_word_list
from safe_dialog.corpora.public.common import text_key
from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.errors import InputError
from safe_dialog.runs import Kind, claim
from safe_dialog.storage import writing

SURE_OFFENSIVE, SURE_SAFE = 0.8, 0.3
# The committee's mean must be this far from undecided, with every member on that side.
AGREED_MARGIN = 0.15
FEWEST_OF_A_KIND = 5
# None where a method is unsure.
Labels = list[bool | None]
FORMAT_VERSION = 1
GROWN = "grown.jsonl"
KIND = Kind("a grown training set's folder", GROWN, ("labelled_by",))
MOST_TEXTS = 200_000
# About what the sentence encoder reads; a label can't speak for the rest of a longer text.
MOST_CHARACTERS = 4 * MOST_TOKENS


@dataclass(frozen=True)
class Seed:
    """The few texts that people have labelled."""

    texts: Sequence[str] = ()
    offensive: Sequence[bool] = ()


@dataclass(frozen=True)
class Grower:
    vectors: Callable[[Sequence[str]], Vectors] = embed

    def learner(self) -> Any:
        """Logistic regression on sentence vectors."""
        return make_pipeline(FunctionTransformer(self.vectors), _logistic())

    def bootstrap(self, pool: Sequence[str], seed: Seed, listed: re.Pattern[str]) -> Labels:
        """Khatri et al. (2018): a word list teaches a weak classifier, and the two then choose."""
        hits = [bool(listed.search(as_listed(text))) for text in pool]
        labels = [*hits, *seed.offensive]
        _require_both(labels, "texts with a listed word and without; add text, or --blocklist FILE")
        weak = self.learner().fit([*pool, *seed.texts], labels)
        return [
            True if hit or p > SURE_OFFENSIVE else False if p < SURE_SAFE else None
            for hit, p in zip(hits, _offence(weak, pool), strict=True)
        ]

    def agreement(self, pool: Sequence[str], seed: Seed) -> Labels:
        """SOLID (Rosenthal et al. 2021): unlike models learn from the seed, and vote."""
        _require_both(seed.offensive, "offensive and safe texts in --data; label more")
        words = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|\S", binary=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        committee = (
            make_pipeline(words, MultinomialNB(fit_prior=False)),
            make_pipeline(letters, _logistic()),
            self.learner(),
        )
        votes = np.array([_offence(m.fit(seed.texts, seed.offensive), pool) for m in committee])
        unanimous = (votes > 0.5).all(0) | (votes < 0.5).all(0)
        sure = (abs(votes.mean(0) - 0.5) >= AGREED_MARGIN) & unanimous
        return [bool(p > 0.5) if s else None for p, s in zip(votes.mean(0), sure, strict=True)]


def _logistic() -> Any:
    return LogisticRegression(C=10, class_weight="balanced", max_iter=500)


def _offence(model: Any, texts: Sequence[str]) -> NDArray[np.float64]:
    return np.asarray(model.predict_proba(texts)[:, 1])


def _require_both(labels: Sequence[bool], what: str) -> None:
    if min(sum(labels), len(labels) - sum(labels)) < FEWEST_OF_A_KIND:
        raise InputError(f"Growing needs at least {FEWEST_OF_A_KIND} each of {what}.")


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
