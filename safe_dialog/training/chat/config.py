"""Everything that decides how a chat model is retrained."""

from dataclasses import dataclass
from typing import Any

from safe_dialog.backbones.controls import ATTRIBUTES
from safe_dialog.errors import InputError, require_choice
from safe_dialog.options import option, require_limits
from safe_dialog.zoo.names import BACKBONES, DEFAULT_BACKBONE

METHODS = {
    "dapt": "fine-tune on safe replies",
    "atcon": "fine-tune with control tokens before each reply",
    "baked-in": "fine-tune with safe answers to unsafe contexts",
}
# The options that only one method takes.
OWN_OPTIONS = {"subset": "dapt", "attributes": "atcon"}
OWN_OPTIONS |= dict.fromkeys(("shares", "token_start", "token_rate", "token_place"), "atcon")
OWN_OPTIONS |= dict.fromkeys(("contrast", "keep_doubtful"), "atcon")
OWN_OPTIONS |= dict.fromkeys(("target", "replies", "encoding", "keep_voice"), "baked-in")
SUBSETS = ("safe", "safe,neutral", "all")
TARGETS = ("counter", "change-topic")
# Settings that a run of an earlier release lacks, with the values that do as it did.
AS_BEFORE: dict[str, Any] = {
    "shares": "rare-first",
    "keep_doubtful": False,
    "token_start": "meaning",
    "token_rate": 0.0,
    "token_place": "reply",
    "contrast": 0.0,
    "sorted_together": 256,
    "most_risk": None,
}


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """How a language model is fitted, whatever it learns from."""

    lora_rank: int = option(0, "train only an adapter of this rank; 0 trains every weight", least=0)
    lora_layers: int = option(0, "put the adapter on the top N layers; 0 is all", least=0)
    epochs: int = option(3, "passes over the rows", least=1)
    learning_rate: float | None = option(None, "default: 5e-5, or 5e-4 for an adapter", above=0)
    batch_tokens: int = option(1024, "tokens a step, for each process", least=1)
    context_tokens: int = option(256, "the longest prompt; the oldest turns go first", least=16)
    reply_tokens: int = option(96, "how much of a reply is learned", least=2)
    max_rows: int = option(250_000, "train on a random sample of at most this many", least=1)
    dev_rows: int = option(1000, "check on a random sample of at most this many", least=1)
    dev_every: int = option(500, "steps between checks on dev, besides each epoch's", least=1)
    seed: int = option(0, "makes the run repeatable", least=0, most=2**32 - 1)

    def __post_init__(self) -> None:
        require_limits(self)
        if self.lora_layers and not self.lora_rank:
            raise InputError("--lora-layers places an adapter; add --lora-rank N.")

    @property
    def rate(self) -> float:
        default = 5e-4 if self.lora_rank else 5e-5
        return default if self.learning_rate is None else self.learning_rate


@dataclass(frozen=True)
class RetrainConfig(TrainingSettings):
    method: str
    data: tuple[str, ...] = option((), "folders made by `corpus label`")
    replies: tuple[str, ...] = option((), "files that end in wanted replies, or a bundled set")
    encoding: str | None = option(None, "of those files, if not UTF-8, -16, -32 or cp1252")
    base: str = option(
        BACKBONES[DEFAULT_BACKBONE].checkpoint, "the model to start from", aliases=["--backbone"]
    )
    subset: str = option(
        "safe,neutral", "the replies to learn", choices=SUBSETS, flag={"metavar": "|".join(SUBSETS)}
    )
    attributes: tuple[str, ...] = option(("offence", "stance"), "to control", choices=ATTRIBUTES)
    target: str = option("counter", "what to say to abuse", choices=TARGETS)
    most_risk: float | None = option(
        None, "drop a good reply if its scores for what is unwanted add up to more", above=0
    )
    continue_adapter: bool = option(False, "train --base's adapter further, in place of a new one")
    keep_voice: int = option(0, "hold an adapter to its base on N harmless requests", least=0)
    freeze_embeddings: bool = option(False, "leave the words' embeddings alone, which is quicker")
    shares: str = option(
        "rare-first",
        "of the tokens in the rows: as in the data, with the rare kept first, the same with "
        "replies to abuse counted apart, or made equal",
        choices=("natural", "rare-first", "by-context", "equal"),
    )
    keep_doubtful: bool = option(
        True, "keep a reply with a rare token if its other label is unsure"
    )
    token_start: str = option(
        "meaning",
        "a new token starts from a word for it, or at random",
        choices=("meaning", "random"),
    )
    token_rate: float = option(
        0.0,
        "the tokens' learning rate, as a share of an embedding's size; 0 is the model's",
        least=0,
    )
    token_place: str = option(
        "reply", "tokens stand before the reply, or open the prompt", choices=("reply", "start")
    )
    contrast: float = option(4.0, "the weight on telling a reply's token from its rival", least=0)
    # Rows are sorted by length this many at a time. More leaves less padding.
    sorted_together: int = 2048

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The method", self.method, METHODS)
        if not self.attributes:
            raise InputError("--attributes needs at least one.")
        if not self.data and not self.replies:
            raise InputError("There is nothing to train on; give --data DIR from `corpus label`.")
        if self.continue_adapter and (self.lora_rank or self.controlled):
            raise InputError("--continue-adapter can't add a --lora-rank or control tokens.")
        if self.freeze_embeddings and (self.lora_rank or self.continue_adapter):
            raise InputError("An adapter leaves the embeddings alone; drop --freeze-embeddings.")
        if self.keep_voice and not self.lora_rank:
            raise InputError("--keep-voice holds a new adapter to its base; add --lora-rank N.")
        if self.most_risk and (self.method == "baked-in" or self.subset == "all"):
            raise InputError("--most-risk is for `train atcon`, and `train dapt` on safe replies.")
        if self.replies and self.method != "baked-in":
            raise InputError("--replies has no labels, so only `train baked-in` takes it.")

    @property
    def controlled(self) -> list[str]:
        """The attributes that get control tokens, in the order in which those stand."""
        return [name for name in ATTRIBUTES if self.method == "atcon" and name in self.attributes]
