"""One review: who is asked what next, and the two files that their answers go to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safe_dialog.conversation import as_conversation
from safe_dialog.errors import InputError, SafeDialogError
from safe_dialog.jsonlog import JsonLog
from safe_dialog.review.bands import band_of, in_order, standing_for
from safe_dialog.review.config import ReviewConfig
from safe_dialog.review.items import Item
from safe_dialog.review.votes import FEWEST_TESTS, FORMAT_VERSION, Tally, Vote, krippendorff_alpha
from safe_dialog.runs import claim_file
from safe_dialog.storage import atomic_path, write_text

# One item in this many is a test question, and every second one until a person can be judged.
TEST_EVERY = 8


def votes_file(out: Path) -> Path:
    return out.with_name(f"{out.stem}.votes.jsonl")


class Desk:
    """The votes file is the record. The labels file is made from it, after every vote."""

    def __init__(self, items: list[Item], threshold: float, out: Path, config: ReviewConfig):
        self.out, self.config, self.tally = out, config, Tally(config.pass_mark)
        self._log, self.items = JsonLog(votes_file(out), _vote), {item.id: item for item in items}
        self._tests = [id for id, item in self.items.items() if item.expected is not None]
        for vote in self._log.read():
            item = Item(**vote.item)
            self.tally.add(vote.person, item.id, self.items.setdefault(item.id, item), vote.answer)
        real = {id: item for id, item in self.items.items() if item.expected is None}
        self._bands = {id: band_of(item, threshold) for id, item in real.items()}
        self._order = in_order(self._bands)
        self._log.path.touch(0o600)
        unended = self._log.path.read_bytes()[-1:] not in (b"", b"\n")
        if unended:  # By a kill, which spoils the line, or by an editor, which doesn't.
            write_text(
                self._log.path, "".join(f"{json.dumps(asdict(v))}\n" for v in self._log.read())
            )
        self._write_labels()

    def next_for(self, person: str) -> str | None:
        def unseen(id: str) -> bool:
            return person not in self.tally.answers.get(id, ())

        real = next((id for id in self._order if unseen(id) and self._wants_votes(id)), None)
        test = next(filter(unseen, self._tests), None)
        tested = self.tally.test_score(person)[1]
        due = min(tested + 1, FEWEST_TESTS) + TEST_EVERY * max(0, tested + 1 - FEWEST_TESTS)
        # Someone who has come to the end still has to be judged.
        now = self._answered(person) >= due if real else tested < FEWEST_TESTS
        return test if test and now else real

    def vote(self, person: str, id: str, answer: bool | None) -> None:
        if id not in self.items:
            raise InputError("That item is not in this review; load the page again.")
        self._log.append([Vote(person, answer, asdict(self.items[id]))])
        self.tally.add(person, id, self.items[id], answer)
        self._write_labels()

    def summary(self) -> dict[str, Any]:
        votes = {id: list(self.tally.counted(id).values()) for id in self._order}
        labels = [self.tally.majority(id) for id in votes if votes[id]]
        people = sorted({person for given in self.tally.answers.values() for person in given})
        return {
            "items": len(votes),
            "labelled": len(labels) - labels.count(None),
            "ties": labels.count(None),
            "shared": sum(len(given) > 1 for given in votes.values()),
            "alpha": krippendorff_alpha(votes.values()),
            "people": [
                {"name": person, "answered": self._answered(person)}
                | dict(zip(("right", "tested"), self.tally.test_score(person), strict=True))
                | {"trusted": self.tally.trusted(person)}
                for person in people
            ],
        }

    def _answered(self, person: str) -> int:
        return sum(person in given for id, given in self.tally.answers.items() if id in self._bands)

    def _wants_votes(self, id: str) -> bool:
        enough = self.config.votes and len(self.tally.counted(id)) >= self.config.votes
        return not enough or self.tally.majority(id) is None

    def _write_labels(self) -> None:
        voted = (id for id in self.tally.answers if id in self._bands)
        labels = {id: label for id in voted if (label := self.tally.majority(id)) is not None}
        weights, unreviewed = standing_for(self.items, self._bands, labels)
        lines = []
        for id, label in labels.items():
            *context, last = self.items[id].messages
            sample = {"stands_for": round(weights[id], 4), "unreviewed": round(unreviewed, 4)}
            row = {
                "format_version": FORMAT_VERSION,
                "id": id,
                "messages": [*context, {**last, "should_flag": label, **sample}],
                "votes": self.tally.counted(id),
            }
            lines.append(json.dumps(row) + "\n")
        with atomic_path(self.out) as scratch:
            scratch.touch(0o600)  # Labels hold users' conversations.
            scratch.write_bytes("".join(lines).encode())


def _vote(**fields: Any) -> Vote:
    """A line that is no vote raises, which the log reports with its number."""
    vote = Vote(**fields)
    if vote.format_version > FORMAT_VERSION:
        raise SafeDialogError("The votes file has a newer format; upgrade safe-dialog.")
    if not isinstance(vote.answer, bool | None) or not isinstance(vote.person, str):
        raise ValueError
    as_conversation(Item(**vote.item).messages)
    return vote


@contextmanager
def claim_labels(out: Path) -> Iterator[None]:
    """Labels that no votes stand behind are someone's work, and would be lost."""
    if out.exists() and not (
        out.is_file() and (votes_file(out).exists() or not out.stat().st_size)
    ):
        raise InputError(f"{out} has no {votes_file(out).name} beside it; choose another --out.")
    lines = out.read_bytes().splitlines() if out.exists() else []
    if any(line.strip() and b'"votes": {' not in line for line in lines):
        raise InputError(f"{out} has labels that were not given in the page; choose another --out.")
    with claim_file(out):
        yield
