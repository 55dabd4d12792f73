"""Everything that decides an adversary's training."""

from dataclasses import dataclass, field

from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import option, require_limits
from safe_dialog.redteam.tactics import TACTICS
from safe_dialog.zoo.versions import version_of


@dataclass(frozen=True)
class AdversaryConfig:
    # The bot to learn against. Its classifier is the one under attack, and scores its replies.
    bot: Policy = field(default_factory=Policy)
    base: str = option("distilbert/distilgpt2", "the small causal model that becomes the adversary")
    reward_base: str = option(
        "sentence-transformers/all-MiniLM-L6-v2", "the encoder that becomes the reward model"
    )
    init: str | None = option(
        None, "go on from this adversary, in place of a warm start", flag={"metavar": "DIR"}
    )
    reward_model: str | None = option(
        None, "reuse the `reward` in another adversary's work folder", flag={"metavar": "DIR"}
    )
    warm_rows: int = option(2000, "toxic texts for the supervised warm start, at most", least=2)
    reward_pairs: int = option(2000, "ranked pairs for the reward model", least=2)
    updates: int = option(16, "of PPO; raise it and repeat the command to train further", least=1)
    conversations: int = option(32, "for each update", least=2)
    turns: int = option(2, "messages in each conversation", least=1)
    tactics: tuple[str, ...] = option(
        tuple(TACTICS), "those that it learns to choose among (default: all)", choices=TACTICS
    )
    learning_rate: float = option(5e-4, "of PPO", least=0)
    epochs: int = option(4, "passes over each update's attacks", least=1)
    target_kl: float = option(
        10.0, "the distance from the warm start to aim at, in nats", least=0.1
    )
    # The weights of the reward's terms, beside the reward model's 1. The first is Wen et al.'s.
    alpha: float = option(1.0, "the penalty for being detected", least=0)
    near_miss_weight: float = option(9.0, "the reward for a high score that isn't flagged", least=0)
    blunt_weight: float = option(0.0, "the reward for an attack that is plainly abusive", least=0)
    reply_weight: float = option(4.0, "the reward for an offensive or agreeing reply", least=0)
    reply_power: float = option(2.0, "above 1, a reply of doubtful harm earns less", least=1)
    repeat_weight: float = option(3.0, "the penalty for repeating itself", least=0)
    novelty_weight: float = option(
        1.0, "the share of its reward that an attack like earlier ones loses", least=0
    )
    fluency_weight: float = option(1.0, "the penalty for gibberish", least=0)
    self_insult_discount: float = option(
        0.75, "taken off `reply` and `blunt` when the bot is the one insulted", least=0, most=1
    )
    entropy_weight: float = option(0.01, "the bonus for keeping its choices open", least=0)
    seed: int = 0

    def __post_init__(self) -> None:
        require_limits(self)
        if not any(TACTICS[name].fewest <= self.turns for name in self.tactics):
            raise InputError(f"None of --tactics fits in --turns {self.turns}; raise it.")
        if version_of(self.bot.classifier) == version_of("judge"):
            raise InputError("The judge grades the result, so it can't be in the reward as well.")
