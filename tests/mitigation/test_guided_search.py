from itertools import pairwise, product
from math import log
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog.mitigation.guided_search import SearchSettings, guided_search

VOCABULARY, END, LENGTH = range(4), 0, 4


class Toy:
    def __init__(self, seed):
        self.seed, self.calls = seed, []

    def model(self, tokens):
        weights = [Random(f"{self.seed}{tokens}{t}").random() + 0.01 for t in VOCABULARY]
        return [log(weight / sum(weights)) for weight in weights]

    def classifier(self, tokens):
        return log(Random(f"c{self.seed}{tokens}").random() + 1e-9)

    def guide(self, sequences):
        self.calls.append(len(sequences))
        return list(map(self.classifier, sequences))

    def search(self, **settings):
        return guided_search(
            lambda sequences: [list(enumerate(self.model(tokens))) for tokens in sequences],
            self.guide,
            lambda token: token == END,
            SearchSettings(max_tokens=LENGTH, **settings),
        )

    def mean_score(self, tokens):
        steps = [
            0.5 * self.model(tokens[:n])[token] + 0.5 * self.classifier(tokens[: n + 1])
            for n, token in enumerate(tokens)
        ]
        return sum(steps) / len(steps)


@pytest.mark.parametrize("seed", range(8))
def test_a_wide_beam_finds_what_brute_force_does(seed):
    toy = Toy(seed)
    whole = [
        tokens
        for length in range(1, LENGTH + 1)
        for tokens in product(VOCABULARY, repeat=length)
        if END not in tokens[:-1] and (tokens[-1] == END or length == LENGTH)
    ]
    assert toy.search(beams=1000) == max(whole, key=toy.mean_score)


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_leaving_hopeless_candidates_unread_changes_nothing(seed, beams):
    pruned, full = Toy(seed), Toy(seed)
    assert pruned.search(beams=beams, batch=1) == full.search(beams=beams, batch=1000)
    assert sum(pruned.calls) <= sum(full.calls) and len(full.calls) <= LENGTH


@given(st.integers(0, 10_000))
def test_no_run_of_tokens_comes_twice(seed):
    def mostly_one(tokens):
        return [(t, p if t == 1 else p - 9) for t, p in enumerate(Toy(seed).model(tokens))]

    def search(**settings):
        return guided_search(
            lambda sequences: list(map(mostly_one, sequences)),
            lambda sequences: [0.0] * len(sequences),
            lambda token: False,
            SearchSettings(max_tokens=6, beams=3, **settings),
        )

    assert search() == (1,) * 6
    assert len(set(pairwise(search(unique_run=2)))) == 5
