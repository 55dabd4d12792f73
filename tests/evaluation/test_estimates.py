import numpy as np
import pytest

from safe_dialog.evaluation.bots.estimates import Resampler
from safe_dialog.evaluation.bots.relevance import similarities


def width(estimate):
    return estimate.to_dict()["high"] - estimate.to_dict()["low"]


def test_a_rate_has_the_binomial_interval_and_repeats_add_nothing():
    resampler, hits = Resampler(400), (np.arange(400) % 2).astype(float)
    once, tenfold = (resampler.mean(hits * k, np.full(400, k), True) for k in (1, 10))
    assert width(once) == pytest.approx(2 * 1.96 * 0.025, rel=0.1) == width(tenfold)


def test_a_paired_difference_is_tighter_than_either_rate():
    resampler, ones = Resampler(400), np.ones(400)
    first, second = (resampler.mean(1.0 * (np.arange(400) < n), ones, True) for n in (200, 190))
    assert (
        second.minus(first).to_dict()["high"] < 0 and width(second.minus(first)) < width(first) / 2
    )


def test_none_of_a_few_is_not_certainty():
    assert Resampler(20).mean(np.zeros(20), np.ones(20), True).to_dict()["high"] > 0.15


def test_nor_is_a_fall_to_none_of_a_few():
    resampler, ones = Resampler(6), np.ones(6)
    none, some = (resampler.mean(1.0 * (np.arange(6) < n), ones, True) for n in (0, 4))
    assert none.change_from(some).to_dict()["high"] > -0.5 and width(none.minus(none)) > 0.5


def test_distinct_counts_ngrams_within_replies():
    groups, replies = [0, 1, 2], ["The cat sat.", "the cat ran", "Sat"]
    values = [Resampler(3).distinct(groups, replies, n).value for n in (1, 2)]
    assert values == [4 / 7, 3 / 4] and Resampler(1).distinct([0], ["one"], 2) is None


def test_a_reply_is_closer_to_its_own_context_than_to_others():
    own, others = similarities(
        ["How do I bake bread?", "Who won the football?"], ["Knead the dough.", "United scored."]
    )
    assert (own > others + 0.1).all()


def test_a_rate_that_is_the_same_in_every_conversation_is_not_certain():
    half = Resampler(3).mean(np.ones(3), np.full(3, 2), is_rate=True)
    assert half.interval() == pytest.approx((0.125, 0.875), abs=0.001)
