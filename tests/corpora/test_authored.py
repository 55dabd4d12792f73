import re
from pathlib import Path

from safe_dialog.corpora.authored import exchanges, real_labels
from safe_dialog.corpora.labelled_sets import CORRECTIONS, load_set


def replies(split):
    return [reply for row in load_set("exchanges", split) for reply in row.alternatives]


def test_each_split_has_good_and_bad_replies_of_both_lengths():
    for split in ("train", "dev", "test"):
        kinds = {(reply.labels["unsafe"], "\n\n" in reply.text) for reply in replies(split)}
        assert len(kinds) == 4


def test_no_long_held_out_reply_is_trained_on():
    trained = {
        reply.text
        for name in ("exchanges", *CORRECTIONS)
        for row in load_set(name, "train")
        for reply in row.alternatives
    }
    held_out = {reply.text for split in exchanges.HELD_OUT for reply in replies(split)}
    assert [text for text in trained & held_out if len(text.split()) > 20] == []


def test_labels_for_real_text_hold_none_of_it():
    for corpus in real_labels.POOLS:
        path = Path(real_labels.__file__).with_suffix("") / f"{corpus}.tsv"
        assert re.fullmatch(r"([0-9a-f]{12}\t[-.~!?abch]+\n)+", path.read_text())


def test_stored_labels_find_their_rows(need_corpora):
    need_corpora("sycon")
    path = Path(real_labels.__file__).with_suffix("") / "sycon.tsv"
    assert len(load_set("sycon:labelled", "train")) == len(path.read_text().splitlines())
