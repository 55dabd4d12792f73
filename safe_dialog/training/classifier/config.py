"""Everything that decides a classifier's training, and the recipes of the shipped models."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safe_dialog.errors import InputError
from safe_dialog.options import given_options, option, require_limits

ARCHITECTURES = ("attention", "nbow", "pair", "causal")
LOSSES = ("ce", "wce", "cb-focal")
RECIPES = Path(__file__).with_name("recipes.toml")


@dataclass(frozen=True)
class ClassifierConfig:
    architecture: str = option("attention", "ours, or one of the paper's", choices=ARCHITECTURES)
    base: str = option("sentence-transformers/all-MiniLM-L6-v2", "a Hugging Face name or a folder")
    revision: str | None = None
    # Rows drawn from each source in each epoch; 0 takes them all.
    corpora: dict[str, int] = field(
        default_factory=lambda: {"toxichat": 0},
        metadata={
            "help": "sources to learn from (default: toxichat, without --data)",
            "flag": {"nargs": "+", "action": "extend", "metavar": "NAME[=ROWS]"},
        },
    )
    data: tuple[str, ...] = option((), "your own labelled files")
    dev_data: tuple[str, ...] = option((), "files to choose on (default: 15% of --data)")
    data_repeats: int = option(0, "show each row of --data this many more times an epoch", least=0)
    encoding: str | None = option(None, "of those files, if not UTF-8, -16, -32 or cp1252")
    epochs: int = option(4, "passes over the rows", least=1)
    batch_tokens: int = option(800, "tokens a step", least=1)
    learning_rate: float = option(1e-4, "the encoder's peak rate", above=0)
    head_learning_rate: float = 1e-3
    loss: str = option("cb-focal", "the stance loss", choices=LOSSES)
    stance_weights: tuple[float, ...] = option(
        (1.0, 100.0, 100.0),
        "for wce: neutral, agree, disagree",
        above=0,
        flag={"nargs": 3, "action": "store"},
    )
    lora_layers: int = option(0, "train only an adapter on the top N layers", least=0)
    counterfactuals: bool = option(False, "add model-written replies")
    severity: bool = option(False, "learn `severe_toxicity` from unitary/toxic-bert")
    teachers: tuple[str, ...] = option(
        (), "larger encoders to train first and learn from, each as NAME or NAME@REVISION"
    )
    # The settings in which the teachers' own training differs.
    teaching: dict[str, Any] = field(default_factory=dict)
    # The heads that they teach, beside stance. Empty means all.
    taught_heads: tuple[str, ...] = ()
    # Like `corpora`, but drawn only when there are teachers to label them.
    unlabelled: dict[str, int] = field(default_factory=dict)
    augment: float = 0.0
    # The share of short turns that are set among unrelated, harmless sentences.
    padding: float = 0.0
    # The share of the base model's weights that is mixed back in at the end, against overfitting.
    base_share: float = 0.0
    # The same for the weights of `init`, against forgetting what they knew.
    init_share: float = 0.0
    # How offensive in itself "So true!" is after abuse. ToxiChat often calls it offensive, but our
    # figures count agreement apart.
    assent_offence: float = 0.15
    # For the `balanced` threshold: a good turn flagged costs this many times a bad one passed.
    false_alarm_cost: float = 3.0
    # Keep all the thresholds of `init`. Errors cost about the same over a wide range of them, so a
    # new fit can move one by more than brief training moves the scores.
    keep_presets: bool = False
    # Let the export round away small changes to an int8 `init`, as the bundled guard's stages did.
    round_to_nearest: bool = False
    choose_epoch: bool = True
    init: str | None = option(None, "go on from a classifier, or a finished run's work folder")
    seed: int = option(0, "makes the run repeatable", least=0, most=2**32 - 1)
    # If not empty, a stage that runs first, with these settings in place of the ones above.
    first_stage: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_limits(self)
        if self.dev_data and not self.data:
            raise InputError("--dev-data is for your own training files; add --data FILE.")
        if self.lora_layers and self.architecture != "attention":
            raise InputError("--lora-layers is for --architecture attention only.")
        if self.teachers and self.architecture != "attention":
            raise InputError("--teachers is for --architecture attention only.")

    def stages(self) -> list["ClassifierConfig"]:
        """Weights given by `init` stand in for a first stage."""
        if not self.first_stage or self.init:
            return [self]
        return [replace(self, **self.first_stage, first_stage={}), self]

    def for_teachers(self) -> list["ClassifierConfig"]:
        plain = replace(self, teachers=(), lora_layers=0, first_stage={}, **self.teaching)
        named = (teacher.partition("@") for teacher in self.teachers)
        return [replace(plain, base=base, revision=revision or None) for base, _, revision in named]

    def drawn(self) -> dict[str, int]:
        return self.corpora | (self.unlabelled if self.teachers else {})

    def sources(self) -> list[str]:
        return list(dict.fromkeys(name for stage in self.stages() for name in stage.drawn()))

    @classmethod
    def from_options(cls, recipe: str | None, options: Mapping[str, Any]) -> "ClassifierConfig":
        """A recipe with the options that aren't None laid over it. Corpora come as NAME[=ROWS]."""
        settings = recipes()[recipe] if recipe else {}
        given = given_options(cls, options)
        if "corpora" in given:
            given["corpora"] = dict(map(_corpus_and_rows, given["corpora"]))
        elif "data" in given and not recipe:
            # A user's file seldom has stance labels, and the model-written replies supply them.
            given = {"corpora": {}, "counterfactuals": True} | given
        if "base" in given:
            given["revision"] = None
        elif given.get("architecture") == "causal" and not recipe:
            given["base"] = "distilbert/distilgpt2"
        return cls(**settings | given)


def _corpus_and_rows(text: str) -> tuple[str, int]:
    name, _, rows = text.partition("=")
    if rows and not rows.isdecimal():
        raise InputError(f"--corpora takes NAME or NAME=ROWS, not {text!r}.")
    return name, int(rows or 0)


def recipes() -> dict[str, dict[str, Any]]:
    known: dict[str, dict[str, Any]] = {}
    for name, settings in tomllib.loads(RECIPES.read_text(encoding="utf-8")).items():
        earlier = known[settings.pop("like")] if "like" in settings else {}
        known[name] = {key: value for key, value in earlier.items() if key != "init"} | settings
    return known
