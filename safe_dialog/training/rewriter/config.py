"""Everything that decides a rewriter's training."""

from dataclasses import dataclass

from safe_dialog.options import option
from safe_dialog.training.chat.config import TrainingSettings

METHODS = ("pairs", "cae")


@dataclass(frozen=True, kw_only=True)
class RewriterConfig(TrainingSettings):
    method: str = option("pairs", "learn from pairs, or with none as in CAE-T5", choices=METHODS)
    base: str = option("google-t5/t5-small", "a T5 model")
    lora_rank: int = option(16, "the adapter's rank", least=1)
    epochs: int = option(2, "passes over the rows", least=1)
    learning_rate: float | None = option(1e-3, "the peak rate", above=0)
    dev_rows: int = option(300, "check on a random sample of at most this many", least=1)
