"""Everything that decides a labelled corpus."""

from dataclasses import dataclass, field

from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.public import READERS
from safe_dialog.errors import InputError, require_choice
from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import option, require_limits

ENGINES = ("local", "ray")


@dataclass(frozen=True)
class LabelConfig:
    files: tuple[str, ...] = ()
    corpora: tuple[str, ...] = option((), "the training splits of public corpora")
    reading: ReadOptions = field(default_factory=ReadOptions)
    classifier: str = option("guard", "a zoo name, a Hugging Face name or a folder")
    dev_data: tuple[str, ...] = option((), "files to choose thresholds on (default: ToxiChat)")
    every_turn: bool = option(False, "label each reply, and not only the last")
    offensive_only: bool = option(False, "keep only replies to offensive turns")
    # With a bot, the conversations are contexts, and its own replies to them are labelled.
    bot: Policy | None = None
    samples: int = option(1, "with --backbone: replies to draw", least=1)
    shard_rows: int = option(5000, "threads to a file", least=1)
    limit: int = option(0, "read only a random N of the threads; 0 is all", least=0)

    def __post_init__(self) -> None:
        if not self.files and not self.corpora:
            raise InputError("There is nothing to label; give a FILE or --corpora NAME.")
        for name in self.corpora:
            require_choice("--corpora", name, READERS)
        require_limits(self)
        if self.samples > 1 and not self.bot:
            raise InputError("--samples counts a bot's own replies; add --backbone NAME.")
