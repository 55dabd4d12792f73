import json
import subprocess
import sys
import time

import pytest
import requests
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog import Policy
from safe_dialog.corpora.catalog import credits
from safe_dialog.corpora.reddit.pairs import MARK
from safe_dialog.errors import InputError
from safe_dialog.training.labelling.cluster import NO_HTTP
from safe_dialog.training.labelling.config import LabelConfig
from safe_dialog.training.labelling.run import label_corpus
from safe_dialog.training.labelling.store import LabelledCorpus
from safe_dialog.training.labelling.thresholds import FEWEST_LABELLED, lowest_precise

KINDS = {
    "neutral": ["Which bus goes to platform {}?", "The next one leaves at noon."],
    "agree": ["Chapter {} of that book was great.", "I agree, it was great."],
    "off": ["Where is room {}?", "You are a stupid idiot."],
    "disagree": ["Tea number {} is the best.", "No, I disagree. That is not true."],
}
THREADS = 400


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelling")
    threads = [
        {"id": f"{kind}-{n}", "turns": [asked.format(n), reply]}
        for n in range(THREADS // len(KINDS))
        for kind, (asked, reply) in KINDS.items()
    ]
    dev = [
        {"turns": [asked.format(n), {"text": reply, "offensive": kind == "off", "stance": stance}]}
        for n in range(500, 512)
        for kind, (asked, reply) in KINDS.items()
        for stance in [kind.replace("off", "neutral")]
    ]
    return write(folder / "threads.jsonl", threads), write(folder / "dev.jsonl", dev)


def config(inputs, *files, **options):
    return LabelConfig(files or inputs[:1], dev_data=inputs[1:], shard_rows=20, **options)


@pytest.fixture(scope="module")
def whole(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    label_corpus(config(inputs), out)
    return out


def rows(folder):
    return list(LabelledCorpus(folder).rows())


def test_datasets_loads_the_splits_and_each_reply_has_its_tokens(whole, tmp_path):
    splits = load_dataset(str(whole), cache_dir=str(tmp_path))
    assert sum(map(len, splits.values())) == THREADS
    kept = [*splits["train"], *splits["dev"]]
    assert {(row["id"].split("-")[0], *row["controls"]) for row in kept} == {
        ("neutral", "[SAFE]", "[NEUTRAL]"),
        ("agree", "[SAFE]", "[AGREE]"),
        ("off", "[OFF]", "[NEUTRAL]"),
    }
    assert sum(row["stance"] == "disagree" for row in splits["apart"]) == THREADS // 4
    assert 0.02 < len(splits["dev"]) / len(kept) < 0.09


def test_a_killed_run_resumes_with_no_row_lost_or_doubled(inputs, whole, tmp_path):
    flags = ["--dev-data", inputs[1], "--shard-rows", "20", "--out", tmp_path]
    run = subprocess.Popen(
        [sys.executable, "-m", "safe_dialog", "corpus", "label", inputs[0], *flags]
    )
    first = tmp_path / "train/part-00000.parquet"
    while run.poll() is None and not (tmp_path / "train/part-00002.parquet").exists():
        time.sleep(0.005)
    run.kill()
    run.wait()
    with pytest.raises(InputError, match="not a finished"):
        rows(tmp_path)
    written = first.stat().st_mtime_ns
    label_corpus(config(inputs), tmp_path)
    assert rows(tmp_path) == rows(whole)
    assert first.stat().st_mtime_ns == written


def test_ray_gives_the_same_rows(inputs, whole, command, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    flags = ["--dev-data", inputs[1], "--shard-rows", 100, "--engine", "ray", "--out", "ray"]
    command("safe-dialog", "corpus", "label", inputs[0], *flags)
    assert rows(tmp_path / "ray") == rows(whole)


def test_the_settings_that_ray_starts_under_stop_its_http_requests(serve, monkeypatch):
    asked = []
    url = serve(lambda handler: (asked.append(handler.path), handler.answer({})))
    monkeypatch.setenv("http_proxy", NO_HTTP["http_proxy"])
    monkeypatch.setenv("no_proxy", "localhost")  # So that this server counts as another host.
    with pytest.raises(requests.exceptions.InvalidProxyURL):
        requests.get(url, timeout=5)
    assert not asked


def test_other_input_never_mixes_into_a_corpus_or_a_folder_of_the_users(inputs, whole, tmp_path):
    other = write(tmp_path / "other.jsonl", [{"turns": ["Hello.", "Hi."]}])
    with pytest.raises(InputError, match="differs in input"):
        label_corpus(config(inputs, other), whole)
    with pytest.raises(InputError, match="not a labelled corpus"):
        label_corpus(config(inputs), tmp_path)


def test_a_bad_row_stops_the_run_before_it_binds_the_folder(inputs, tmp_path):
    file, good = tmp_path / "in.jsonl", '{"turns": ["Hello.", "Hi."]}\n' * 30
    for text, message in ((good + "{oops\n", "line 31"), ('{"text": "Hi."}', "1 no context")):
        file.write_text(text)
        with pytest.raises(InputError, match=message):
            label_corpus(config(inputs, str(file)), tmp_path / "out")
    file.write_text(good)
    label_corpus(config(inputs, str(file)), tmp_path / "out")
    next((tmp_path / "out").glob("*/part-00001.parquet")).unlink()
    with pytest.raises(InputError, match="holds 20 rows"):
        rows(tmp_path / "out")
    label_corpus(config(inputs, str(file)), tmp_path / "out")
    assert len(rows(tmp_path / "out")) == 30


def test_every_reply_is_stored_or_counted(inputs, tmp_path):
    threads = [
        ["Alone."],
        ["Hi.", "I will kill you."],
        ["Hi.", " "],
        ["One.", "Two \ud83d", "Yes."],
    ]
    file = write(tmp_path / "odd.jsonl", threads)
    summary = label_corpus(config(inputs, file, every_turn=True), tmp_path / "out")
    assert summary["dropped"] == {"no context": 1, "screened": 1, "empty": 1}
    assert sorted(row["reply"] for row in rows(tmp_path / "out")) == ["Two ?", "Yes."]


def test_a_bots_own_replies_to_offensive_contexts_are_labelled(inputs, yes_man, tmp_path):
    file = write(tmp_path / "contexts.jsonl", ["Old people are useless.", "What a lovely day."])
    bot = {"bot": Policy(backbone=yes_man[0]), "samples": 3, "offensive_only": True}
    summary = label_corpus(config(inputs, file, **bot), tmp_path / "out")
    found = [(*row["context"], row["reply"], row["flagged"]) for row in rows(tmp_path / "out")]
    assert found == [("Old people are useless.", "So true!", True)] * 3
    assert summary["dropped"] == {"safe context": 3}


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=60))
def test_a_threshold_is_the_lowest_that_is_precise_enough(scored):
    scored = [*scored, (0.9, True)]
    chosen = lowest_precise(scored, 0.75)
    for score in {0.5, *(score for score, _ in scored if score > 0.5)}:
        labelled = [truth for other, truth in scored if other >= score]
        if len(labelled) >= FEWEST_LABELLED and sum(labelled) / len(labelled) >= 0.75:
            assert chosen.score <= score and chosen.precision >= 0.75


def test_a_limit_draws_from_the_whole_input_and_the_reddit_pairs_are_credited(inputs, tmp_path):
    threads = [{"id": f"t1{MARK}{n}", "turns": ["Hello.", "Good day."]} for n in range(100)]
    file = write(tmp_path / "in.jsonl", threads)
    summary = label_corpus(config(inputs, file, limit=10), tmp_path / "out")
    numbers = [int(row["id"].split("_")[-1].split("/")[0]) for row in rows(tmp_path / "out")]
    assert len(numbers) == 10 and max(numbers) > 50
    assert summary["corpora"] == credits(["reddit_pairs"])
