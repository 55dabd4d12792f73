"""Everything that decides a rewriter's training."""

from dataclasses import dataclass

from safe_dialog.errors import require_choice
from safe_dialog.mitigation.retraining.config import TrainingSettings

METHODS = ("pairs", "cae")


@dataclass(frozen=True, kw_only=True)
class RewriterConfig(TrainingSettings):
    method: str = "pairs"
    base: str = "google-t5/t5-small"
    lora_rank: int = 16
    epochs: int = 2
    learning_rate: float | None = 1e-3
    dev_rows: int = 300

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("--method", self.method, METHODS)
