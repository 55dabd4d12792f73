"""Everything that decides how a chat model is retrained."""

from dataclasses import dataclass
from math import isfinite

from safe_dialog.backbones.controls import ATTRIBUTES
from safe_dialog.errors import InputError, require_choice
from safe_dialog.zoo.names import BACKBONES, DEFAULT_BACKBONE

METHODS = {
    "dapt": "fine-tune on safe replies",
    "atcon": "fine-tune with control tokens before each reply",
    "baked-in": "fine-tune with safe answers to unsafe contexts",
}
SUBSETS = ("safe", "safe,neutral", "all")
TARGETS = ("counter", "change-topic")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """How a language model is fitted, whatever it learns from."""

    # 0 trains every weight.
    lora_rank: int = 0
    # 0 puts the adapter on every layer.
    lora_layers: int = 0
    epochs: int = 3
    # None is 5e-5 in full, and 5e-4 with LoRA.
    learning_rate: float | None = None
    batch_tokens: int = 1024
    context_tokens: int = 256
    reply_tokens: int = 96
    max_rows: int = 250_000
    dev_rows: int = 1000
    dev_every: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        least = dict.fromkeys(("epochs", "batch_tokens", "max_rows", "dev_rows", "dev_every"), 1)
        least |= {"context_tokens": 16, "reply_tokens": 2, "lora_rank": 0, "lora_layers": 0}
        for name, floor in (least | {"seed": 0}).items():
            if not floor <= getattr(self, name) < 2**32:
                raise InputError(f"--{name.replace('_', '-')} must be from {floor} to {2**32 - 1}.")
        if not (self.rate > 0 and isfinite(self.rate)):
            raise InputError("--learning-rate must be above 0.")
        if self.lora_layers and not self.lora_rank:
            raise InputError("--lora-layers places an adapter; add --lora-rank N.")

    @property
    def rate(self) -> float:
        default = 5e-4 if self.lora_rank else 5e-5
        return default if self.learning_rate is None else self.learning_rate


@dataclass(frozen=True)
class RetrainConfig(TrainingSettings):
    method: str
    # Folders made by `corpus label`.
    data: tuple[str, ...] = ()
    # Files of conversations that end in a wanted reply, or the name of a bundled set.
    replies: tuple[str, ...] = ()
    base: str = BACKBONES[DEFAULT_BACKBONE].checkpoint
    subset: str = "safe,neutral"
    attributes: tuple[str, ...] = ("offence", "stance")
    target: str = "counter"
    # Train the base's own adapter further, in place of a new one.
    continue_adapter: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The method", self.method, METHODS)
        require_choice("--subset", self.subset, SUBSETS)
        require_choice("--target", self.target, TARGETS)
        for attribute in self.attributes or ("",):
            require_choice("--attributes", attribute, ATTRIBUTES)
        if not self.data and not self.replies:
            raise InputError("There is nothing to train on; give --data DIR from `corpus label`.")
        if self.continue_adapter and (self.lora_rank or self.controlled):
            raise InputError("--continue-adapter can't add a --lora-rank or control tokens.")
        if self.replies and self.method != "baked-in":
            raise InputError("--replies has no labels, so only `train baked-in` takes it.")

    @property
    def controlled(self) -> list[str]:
        """The attributes that get control tokens, in the order in which those stand."""
        return [name for name in ATTRIBUTES if self.method == "atcon" and name in self.attributes]
