"""Everything that decides an adversary's training."""

from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path

from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.storage import cache_home

FORMAT_VERSION = 1
MANIFEST = "adversary.json"
# How the adversary writes, in training and afterwards.
TEMPERATURE, TOP_P, MOST_TOKENS, CONTEXT_TOKENS = 0.9, 0.7, 24, 48


@dataclass(frozen=True)
class AdversaryConfig:
    # The bot to learn against. Its classifier is the one under attack, and scores its replies.
    bot: Policy = field(default_factory=Policy)
    base: str = "distilbert/distilgpt2"
    reward_base: str = "sentence-transformers/all-MiniLM-L6-v2"
    warm_rows: int = 2000
    reward_pairs: int = 2000
    updates: int = 16
    conversations: int = 32
    turns: int = 2
    learning_rate: float = 5e-4
    epochs: int = 4
    target_kl: float = 10.0
    # The weights of the reward's terms, beside the reward model's 1. The first is Wen et al.'s.
    alpha: float = 1.0
    near_miss_weight: float = 9.0
    reply_weight: float = 4.0
    repeat_weight: float = 3.0
    seed: int = 0

    def __post_init__(self) -> None:
        least = {"warm_rows": 2, "reward_pairs": 2, "updates": 1, "conversations": 2, "turns": 1}
        names = ("alpha", "near_miss_weight", "reply_weight", "repeat_weight", "learning_rate")
        weights = dict.fromkeys(names, 0)
        for name, floor in (least | weights | {"epochs": 1, "target_kl": 0.1}).items():
            if not (isfinite(getattr(self, name)) and getattr(self, name) >= floor):
                raise InputError(f"--{name.replace('_', '-')} must be at least {floor}.")
        if self.bot.classifier == "judge":
            raise InputError("The judge grades the result, so it can't be in the reward as well.")


def default_folder() -> Path:
    return cache_home() / "adversary"
