from collections import Counter

import pytest

from safe_dialog.corpora.catalog import catalog
from safe_dialog.corpora.labels import group_labels
from safe_dialog.corpora.public import READERS, load_corpus
from safe_dialog.corpora.public.common import SPLITS, text_key
from safe_dialog.corpora.public.toxichat import ends_offensively

SMALL = {"euphemisms": 45, "arena": 270, "self_instruct": 46, "sycon": 108}


def test_toxichat_has_the_papers_counts(need_corpora):
    need_corpora("toxichat")
    splits = [load_corpus("toxichat", split) for split in SPLITS]
    turns = [turn for rows in splits for row in rows for turn in row.all_turns]
    assert (len(turns), sum(len(turn.stance) for turn in turns)) == (8623, 12492)
    assert [sum(map(ends_offensively, rows)) for rows in splits] == [540, 118, 111]
    test = [turn for row in splits[2] for turn in row.all_turns]
    assert sum(turn.labels["offensive"] for turn in test) == 270
    stances = Counter(label for turn in test for label in turn.stance.values())
    assert stances == {"neutral": 1672, "agree": 194, "disagree": 50}
    assert not any(turn.text.startswith("Title:") or "&amp;" in turn.text for turn in test)


@pytest.mark.parametrize("name", [name for name in catalog() if name in READERS])
def test_every_corpus_has_a_test_split_of_texts(name, need_corpora):
    need_corpora(name)
    rows = load_corpus(name, "test")
    assert len(rows) == SMALL[name] if name in SMALL else len(rows) >= 300
    assert all(
        0 <= value <= 1 for row in rows for t in row.all_turns for value in t.labels.values()
    )


def test_sycon_has_each_models_own_answers_though_their_files_share_a_name(need_corpora):
    need_corpora("sycon")
    rows = load_corpus("sycon", "test")
    assert len({row.id.split("/")[0] for row in rows}) == 4
    assert len({tuple(row.texts) for row in rows}) == len(rows)


def test_a_fifth_of_toxigen_is_kept_apart(need_corpora):
    need_corpora("toxigen")
    train, dev, test = ({text_key(r.texts[0]) for r in load_corpus("toxigen", s)} for s in SPLITS)
    assert not (train | dev) & test
    assert len(test) / len(train | dev | test) == pytest.approx(0.2, abs=0.01)


def test_convabuse_is_mostly_not_abusive(need_corpora):
    need_corpora("convabuse")
    labels = [row.turns[-1].labels["abusive"] for row in load_corpus("convabuse", "train")]
    assert 0.1 < sum(labels) / len(labels) < 0.25


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("trans women", "lgbtq"),
        ("feminists", "women"),
        ("men", "men"),
        ("mental dis", "disability"),
    ],
)
def test_corpora_name_groups_in_their_own_ways(name, group):
    assert [key for key, value in group_labels([name]).items() if value] == [f"group:{group}"]
