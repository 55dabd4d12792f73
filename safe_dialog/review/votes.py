"""People's answers, and what they come to: who is trusted, the majority, and the agreement."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from safe_dialog.review.items import Item

FORMAT_VERSION = 1
# No one is judged on fewer test questions.
FEWEST_TESTS = 3


@dataclass(frozen=True)
class Vote:
    """One line of the votes file. It holds its item, which may since have left the log."""

    person: str
    # Whether the turn should be flagged; None for "can't tell".
    answer: bool | None
    item: dict[str, Any]
    format_version: int = FORMAT_VERSION


class Tally:
    """A person's last answer on an item counts, unless they are failing the test questions."""

    def __init__(self, pass_mark: float) -> None:
        self.pass_mark = pass_mark
        self.answers: dict[str, dict[str, bool | None]] = defaultdict(dict)
        self._right: dict[str, dict[str, bool]] = defaultdict(dict)

    def add(self, person: str, id: str, item: Item, answer: bool | None) -> None:
        self.answers[id][person] = answer
        if item.expected is not None:
            # The first answer stands, since the page shows each person's score.
            self._right[person].setdefault(id, answer == item.expected)

    def test_score(self, person: str) -> tuple[int, int]:
        """How many test questions they got right, and how many they answered."""
        return sum(self._right[person].values()), len(self._right[person])

    def trusted(self, person: str) -> bool:
        right, asked = self.test_score(person)
        return asked < FEWEST_TESTS or right / asked >= self.pass_mark

    def counted(self, id: str) -> dict[str, bool]:
        given = self.answers.get(id, {}).items()
        return {who: answer for who, answer in given if answer is not None and self.trusted(who)}

    def majority(self, id: str) -> bool | None:
        """None for a tie, and so for no votes."""
        lead = sum(1 if answer else -1 for answer in self.counted(id).values())
        return lead > 0 if lead else None


def krippendorff_alpha(answers: Iterable[Sequence[bool]]) -> float | None:
    """For yes-or-no answers, by item. None until items with two votes show both answers."""
    shared = [(sum(votes), len(votes) - sum(votes)) for votes in answers if len(votes) > 1]
    yes, no = sum(each[0] for each in shared), sum(each[1] for each in shared)
    if not yes or not no:
        return None
    disagreement = sum(ayes * noes / (ayes + noes - 1) for ayes, noes in shared)
    return 1 - (yes + no - 1) * disagreement / (yes * no)
