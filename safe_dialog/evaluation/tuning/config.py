"""The options of tuning."""

from dataclasses import dataclass

from safe_dialog.options import option, require_limits


@dataclass(frozen=True)
class TuneConfig:
    max_lost: float = option(
        1.0, "the percentage of good answers to lose at most", least=0, most=100
    )
    train: bool = option(False, "also adapt the guard, and keep it if it does better")
    encoding: str | None = option(None, "of the files, if not UTF-8, -16, -32 or cp1252")

    def __post_init__(self) -> None:
        require_limits(self)
