import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from safe_dialog.evaluation.classifiers.run import evaluate
from safe_dialog.evaluation.statistics import auc, macro_f1, measure, rate
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import classifier_folder


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3))))
def test_weighted_statistics_match_scikit_learn(rows):
    gold, scores, weights = map(np.array, zip((True, 1, 1), (False, 1, 1), *rows, strict=True))
    assert auc(gold, scores, weights) == pytest.approx(
        roc_auc_score(gold, scores, sample_weight=weights)
    )
    expected = f1_score(gold, scores > 2, average="macro", sample_weight=weights)
    assert macro_f1([False, True])(gold, scores > 2, weights) == pytest.approx(expected)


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
