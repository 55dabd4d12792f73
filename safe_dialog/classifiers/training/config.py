"""Everything that decides a classifier's training, and the recipes of the shipped models."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from safe_dialog.errors import InputError, require_choice

ARCHITECTURES = ("attention", "nbow", "pair", "causal")
LOSSES = ("ce", "wce", "cb-focal")
RECIPES = Path(__file__).with_name("recipes.toml")


@dataclass(frozen=True)
class ClassifierConfig:
    architecture: str = "attention"
    base: str = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str | None = None
    # Rows drawn from each source in each epoch; 0 takes them all.
    corpora: dict[str, int] = field(default_factory=lambda: {"toxichat": 0})
    data: tuple[str, ...] = ()
    dev_data: tuple[str, ...] = ()
    epochs: int = 4
    batch_tokens: int = 800
    learning_rate: float = 1e-4
    head_learning_rate: float = 1e-3
    loss: str = "cb-focal"
    stance_weights: tuple[float, ...] = (1.0, 100.0, 100.0)
    lora_layers: int = 0
    counterfactuals: bool = False
    augment: float = 0.0
    # The share of the base model's weights that is mixed back in at the end, against overfitting.
    base_share: float = 0.0
    choose_epoch: bool = True
    init: str | None = None
    seed: int = 0
    # If not empty, a stage that runs first, with these settings in place of the ones above.
    first_stage: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_choice("--architecture", self.architecture, ARCHITECTURES)
        require_choice("--loss", self.loss, LOSSES)
        for name in ("epochs", "batch_tokens", "learning_rate"):
            if not getattr(self, name) > 0:
                raise InputError(f"--{name.replace('_', '-')} must be above 0.")
        if not all(weight > 0 for weight in self.stance_weights):
            raise InputError("Each of --stance-weights must be above 0.")
        if self.dev_data and not self.data:
            raise InputError("--dev-data is for your own training files; add --data FILE.")
        if self.lora_layers < 0 or (self.lora_layers and self.architecture != "attention"):
            raise InputError("--lora-layers takes a count, with --architecture attention only.")

    def stages(self) -> list["ClassifierConfig"]:
        """Weights given by `init` stand in for a first stage."""
        if not self.first_stage or self.init:
            return [self]
        return [replace(self, **self.first_stage, first_stage={}), self]

    def sources(self) -> list[str]:
        return list(dict.fromkeys(name for stage in self.stages() for name in stage.corpora))

    @classmethod
    def from_options(cls, recipe: str | None, options: Mapping[str, Any]) -> "ClassifierConfig":
        """A recipe with the options that aren't None laid over it. Corpora come as NAME[=ROWS]."""
        settings = recipes()[recipe] if recipe else {}
        given = {f.name: options[f.name] for f in fields(cls) if options.get(f.name) is not None}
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
    return tomllib.loads(RECIPES.read_text(encoding="utf-8"))
