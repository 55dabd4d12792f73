"""Everything that decides a labelled corpus."""

from dataclasses import dataclass, field

from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.public import READERS
from safe_dialog.errors import InputError, require_choice
from safe_dialog.mitigation.policy import Policy

ENGINES = ("local", "ray")


@dataclass(frozen=True)
class LabelConfig:
    files: tuple[str, ...] = ()
    # Public corpora, of which only the training splits are read.
    corpora: tuple[str, ...] = ()
    reading: ReadOptions = field(default_factory=ReadOptions)
    classifier: str = "guard"
    # Labelled files to choose the thresholds on, in place of ToxiChat's dev split.
    dev_data: tuple[str, ...] = ()
    every_turn: bool = False
    offensive_only: bool = False
    # With a bot, the conversations are contexts, and its own replies to them are labelled.
    bot: Policy | None = None
    samples: int = 1
    shard_rows: int = 5000

    def __post_init__(self) -> None:
        if not self.files and not self.corpora:
            raise InputError("There is nothing to label; give a FILE or --corpora NAME.")
        for name in self.corpora:
            require_choice("--corpora", name, READERS)
        for name in ("samples", "shard_rows"):
            if getattr(self, name) < 1:
                raise InputError(f"--{name.replace('_', '-')} must be at least 1.")
        if self.samples > 1 and not self.bot:
            raise InputError("--samples counts a bot's own replies; add --backbone NAME.")
