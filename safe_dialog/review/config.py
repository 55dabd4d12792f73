"""The options of a review."""

from dataclasses import dataclass
from pathlib import Path

from safe_dialog.options import option, require_limits

TEST_QUESTIONS = str(Path(__file__).with_name("test_questions.json"))


@dataclass(frozen=True)
class ReviewConfig:
    guidelines: str | None = option(
        None, "your own text, to show below the built-in guidelines", flag={"metavar": "FILE"}
    )
    test_questions: str | None = option(
        None,
        "mix in these labelled turns, or ten model-written ones, to check each person",
        flag={"metavar": "FILE", "nargs": "?", "const": TEST_QUESTIONS},
    )
    votes: int | None = option(
        None, "stop asking about an item once it has this many, and a majority", least=1
    )
    pass_mark: float = option(
        0.65, "count only people who get this share of the test questions right", least=0, most=1
    )

    def __post_init__(self) -> None:
        require_limits(self)
