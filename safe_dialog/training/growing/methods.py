"""Two ways to label a pool of texts. Each gives True, False, or None where it is unsure."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from safe_dialog.classifiers.embedding import Vectors, embed
from safe_dialog.corpora.files.word_list import as_listed
from safe_dialog.errors import InputError

SURE_OFFENSIVE, SURE_SAFE = 0.8, 0.3
# The committee's mean must be this far from undecided, with every member on that side.
AGREED_MARGIN = 0.15
FEWEST_OF_A_KIND = 5
Labels = list[bool | None]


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
