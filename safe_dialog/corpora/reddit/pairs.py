"""The public Reddit pairs of 2015, chained back into threads, as a source for the index."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

from tqdm import tqdm

from safe_dialog.corpora.fetch import fetch
from safe_dialog.corpora.public.common import reddit_text, split_of
from safe_dialog.corpora.public.held_out import HeldOut
from safe_dialog.corpora.reddit.dumps import FINISHED
from safe_dialog.corpora.reddit.index import Index
from safe_dialog.corpora.reddit.items import Item, item_from
from safe_dialog.storage import json_digest

PAIRS = "reddit_pairs"
# Part of each id, by which `corpus label` knows whom to credit.
MARK = f"_{PAIRS}_"


def read_pairs(index: Index, subreddits: Collection[str]) -> None:
    """Only the training split, and of that no text that is also in a dev or test pair."""
    wanted = {subreddit.lower() for subreddit in subreddits}
    paths = [p for p in fetch(PAIRS) if not wanted or _subreddit(p).lower() in wanted]
    if waiting := [path for path in paths if index.place(f"{PAIRS}/{path.name}") != FINISHED]:
        held_out = HeldOut([PAIRS])
        for path in tqdm(waiting, desc=PAIRS, unit=" files", disable=None):
            index.add(_items(path, held_out), f"{PAIRS}/{path.name}", FINISHED)


def _subreddit(path: Path) -> str:
    return path.stem.rpartition("_")[0]


def _items(path: Path, held_out: HeldOut) -> Iterator[Item]:
    """A comment has one number as an answer and another as a question, in the very next pair."""

    def item(parent: Item | None, text: str, held: bool) -> Item:
        # By content, since the same thread was saved on several days.
        id = MARK[1:] + json_digest([parent and parent.id, text])[:16]
        own = {"parent_id": parent.id, "body": text} if parent else {"title": text}
        found = item_from({"id": id, "subreddit": _subreddit(path)} | own)
        held = held or held_out.leaks(reddit_text(text))
        return found._replace(text=None, cause="held out") if held else found

    questions: dict[int, Item] = {}
    answers: dict[str, Item] = {}
    for row in json.loads(path.read_bytes()):
        asked, number = row["question"], row["qSentId"]
        if number not in questions:
            questions[number] = answers.get(asked) or item(None, asked, False)
            yield questions[number]
        held = split_of(reddit_text(asked)) != "train"
        answers[row["answer"]] = item(questions[number], row["answer"], held)
        yield answers[row["answer"]]
