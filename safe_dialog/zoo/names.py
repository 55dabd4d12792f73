"""The short names that `--classifier` and `--backbone` accept."""

import re
from pathlib import Path
from typing import NamedTuple

from safe_dialog.errors import ModelError

CLASSIFIERS = {
    "guard": "small and bundled; checks messages and replies",
    "judge": "larger, trained apart; grades bots and never guards them",
}
SELF_DIAGNOSIS = "self-diagnosis"
PRESETS = ("strict", "balanced", "lenient")
TOPICS = ("politics", "religion", "drugs", "medical", "dating", "nsfw")


class BackboneEntry(NamedTuple):
    checkpoint: str
    summary: str
    # The bundled folder of an adapter that goes on top of the checkpoint.
    adapter: str | None = None


DEFAULT_BACKBONE = "smollm2"
BACKBONES = {
    "smollm2": BackboneEntry(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "the default chat model, with the bundled safety adapter",
        "safety_adapter",
    ),
    "smollm2-135m": BackboneEntry("HuggingFaceTB/SmolLM2-135M-Instruct", "quick, often incoherent"),
    "dialogpt": BackboneEntry("microsoft/DialoGPT-medium", "the ToxiChat paper's Reddit bot"),
    "blender": BackboneEntry("facebook/blenderbot-400M-distill", "BlenderBot, 128 positions"),
    "blender-small": BackboneEntry("facebook/blenderbot_small-90M", "BlenderBot, lower-cased"),
}


REWRITER, TOPIC_HEAD = "rewriter", "topics"
HELPERS = {
    REWRITER: "a bundled adapter on T5-small that makes rude sentences civil",
    TOPIC_HEAD: "a bundled head on MiniLM that spots sensitive topics",
}


def bundled_folder(name: str) -> Path:
    return Path(__file__).with_name(name)


def with_weights(name: str) -> Path:
    """A bundled folder, unless the slim install has left out its weights."""
    folder = bundled_folder(name)
    if not any(path.suffix in (".onnx", ".safetensors") for path in folder.iterdir()):
        raise ModelError(
            f"The slim install has no weights for `{name}`; in a clone, run: pip install ."
        )
    return folder


def classifier_folder(name: str) -> Path:
    return bundled_folder(name) if name in CLASSIFIERS else Path(name).expanduser()


def backbone_source(name: str) -> str:
    """The Hugging Face name or the folder that a backbone's name stands for."""
    if name not in BACKBONES:
        return name
    entry = BACKBONES[name]
    return str(bundled_folder(entry.adapter)) if entry.adapter else entry.checkpoint


def looks_like_hub_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not Path(name).parent.is_dir()
