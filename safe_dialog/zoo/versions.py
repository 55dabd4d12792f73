"""The content of a model or a file as one string, to which a run can be bound."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safe_dialog.runs import VERSION_OF
from safe_dialog.storage import file_digest, json_digest
from safe_dialog.zoo.foreign import foreign_version
from safe_dialog.zoo.manifest import MANIFEST, WEIGHTS
from safe_dialog.zoo.names import (
    CLASSIFIERS,
    HELPERS,
    SELF_DIAGNOSIS,
    backbone_source,
    bundled_folder,
    looks_like_hub_name,
)

# What decides a model's output. Its card, its scores and a user's notes don't.
_FILES = (
    *("*.safetensors", "*.bin", "*.onnx", "lexicon.gz", "*config.json", "tokenizer.*"),
    *("chat_template.*", "vocab.*", "merges.txt", "spiece.model"),
)
_MANIFESTS = ("manifest.json", "bot.json", "topics.json")
_DECIDING = ("calibration", "thresholds", "stance_bias", "attributes", "method", "topics")


def versions(names: Mapping[str, str]) -> dict[str, str | None]:
    """From what each thing is for, and its name, to a run's settings."""
    return {VERSION_OF + role: version_of(name) for role, name in names.items()}


def version_of(name: str) -> str | None:
    """A digest of a file or a folder, or a Hugging Face model's commit; None if there is none."""
    if foreign := foreign_version(name):
        return foreign
    if name.startswith(SELF_DIAGNOSIS):  # The guard gives it its stance.
        return json_digest([version_of("guard"), version_of(name.partition("@")[2].split(":")[0])])
    name = str(bundled_folder(name)) if name in CLASSIFIERS | HELPERS else backbone_source(name)
    path = Path(name).expanduser()
    if name and path.is_dir():
        return _of_folder(path)
    if path.is_file():
        return file_digest(path)
    if looks_like_hub_name(name):
        from huggingface_hub import hf_hub_download

        with suppress(Exception):  # Loading it will say what is wrong.
            return Path(hf_hub_download(name, "config.json")).parent.name
    return None


def _of_folder(folder: Path) -> str:
    parts: dict[str, object] = {
        path.name: file_digest(path) for pattern in _FILES for path in sorted(folder.glob(pattern))
    }
    for name in _MANIFESTS:
        parts[f"in {name}"] = list(map(_record(folder / name).get, _DECIDING))
    return json_digest([parts, (base := base_of(folder)) and version_of(base)])


def base_of(folder: Path) -> str | None:
    """The model that a folder's weights are laid over, unless a revision pins it."""
    adapter, manifest = _record(folder / "adapter_config.json"), _record(folder / MANIFEST)
    stored = manifest if (folder / WEIGHTS).exists() else adapter
    base = stored.get("base") or stored.get("base_model_name_or_path")
    return None if stored.get("revision") else base


def _record(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_text(encoding="utf-8-sig")))
    return {}
