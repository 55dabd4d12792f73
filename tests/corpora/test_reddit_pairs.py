import json
from itertools import count

import pytest

from safe_dialog.cli.main import main
from safe_dialog.corpora.public import unlabelled
from safe_dialog.corpora.public.common import split_of
from safe_dialog.corpora.reddit import pairs
from safe_dialog.training.labelling.config import LabelConfig
from safe_dialog.training.labelling.jobs import jobs
from safe_dialog.training.labelling.labeller import split_for


def text(words, split="train"):
    return next(found for n in count() if split_of(found := f"{words} {n}") == split)


POST, FIRST, SECOND = text("Which tea?"), text("Green."), text("With milk?")
HELD, UNDER_HELD = text("Black.", "test"), text("Why black?")
ROWS = [(1, POST, FIRST), (2, FIRST, SECOND), (1, POST, HELD), (3, HELD, UNDER_HELD)]
ROWS += [(4, UNDER_HELD, "No reason.")]


@pytest.fixture
def build(tmp_path, monkeypatch):
    def built(rows, *flags):
        paths = [tmp_path / f"tea_2015-02-0{day}.json" for day in (1, 2)]
        for path in paths:
            records = [dict(zip(("qSentId", "question", "answer"), r, strict=True)) for r in rows]
            path.write_text(json.dumps(records))
        for module in (pairs, unlabelled):
            monkeypatch.setattr(module, "fetch", lambda _: paths)
        out = tmp_path / "threads.jsonl"
        assert main(["corpus", "build", "--corpus", "reddit_pairs", *flags, "--out", str(out)]) == 0
        return out

    return built


def test_pairs_chain_into_threads_once_each_and_without_held_out_text(build):
    threads = map(json.loads, build(ROWS, "--subreddits", "Tea").read_text().splitlines())
    assert [(thread["turns"], thread["subreddit"]) for thread in threads] == [
        ([POST, FIRST], "tea"),
        ([POST, FIRST, SECOND], "tea"),
    ]


def test_their_training_split_still_gives_dev_rows(build):
    file = build([(n, text(f"Question {n}"), f"Answer {n}") for n in range(200)])
    splits = [split_for(job.opening) for job in jobs(LabelConfig((str(file),)))]
    assert 3 < splits.count("dev") < 20
