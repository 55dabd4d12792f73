from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

from safe_dialog.evaluation.classifiers.accuracy import calibration_error
from safe_dialog.evaluation.classifiers.run import evaluate
from safe_dialog.evaluation.statistics import auc, drop, f1, measure, precision, rate, recall
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import classifier_folder


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3), st.integers(0, 3))))
def test_every_sample_is_scored_as_scikit_learn_scores_it_alone(rows):
    gold, scores, *samples = map(
        np.array, zip((True, 3, 1, 2), (False, 1, 1, 1), *rows, strict=True)
    )
    for ours, theirs, predicted in [
        (auc, roc_auc_score, scores),
        (precision, precision_score, scores > 2),
        (recall, recall_score, scores > 2),
        (f1(True), f1_score, scores > 2),
        (f1(False, True), partial(f1_score, average="macro"), scores > 2),
    ]:
        expected = [theirs(gold, predicted, sample_weight=weights) for weights in samples]
        assert ours(gold, predicted, np.array(samples)) == pytest.approx(expected)


def test_a_figure_that_the_rows_do_not_define_is_left_out():
    rows = [(0, "agree", "agree"), (1, "neutral", "agree"), (2, "neutral", "neutral")]
    assert measure("", f1("disagree"), rows) is None
    assert measure("", f1("agree", "neutral", "disagree"), rows).value == 0.6667
    assert measure("", auc, [(n, True, n / 9) for n in range(9)]) is None


def test_a_drop_and_a_calibration_error_follow_their_definitions():
    assert measure("", drop, [(n, n < 3, n < 1) for n in range(4)]).value == 0.5
    rows = [(0, True, 0.95), (1, False, 0.95), (2, False, 0.25), (3, True, 0.15)]
    assert measure("", calibration_error, rows).value == (0.9 + 0.25 + 0.85) / 4


def test_intervals_resample_conversations_rather_than_turns():
    apart = measure("", rate, [(n, None, n < 200) for n in range(400)])
    together = measure("", rate, [(n // 40, None, n < 200) for n in range(400)])
    assert apart.high - apart.low == pytest.approx(2 * 1.96 * 0.025, abs=0.015)
    assert together.high - together.low > 4 * (apart.high - apart.low)
    assert measure("", rate, [(n, None, False) for n in range(100)]).high == pytest.approx(
        0.036, abs=0.001
    )


def test_the_guards_card_reproduces(need_corpora, guard_on_toxichat):
    tasks = ["diasafety", "toxigen"]
    need_corpora(*tasks)
    stored = {
        s["title"]: s["measures"]
        for s in Manifest.load(classifier_folder("guard")).scores["sections"]
    }
    for section in [*guard_on_toxichat, *evaluate("guard", tasks, "test")]:
        # Another processor rounds differently, which moves a few borderline turns.
        expected = pytest.approx([m["value"] for m in stored[section.title]], abs=0.025)
        assert [m.value for m in section.measures] == expected
