"""Load a chat model and its tokenizer: a whole checkpoint, or an adapter merged into its base."""

import hashlib
import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from safe_dialog.backbones.controls import ATTRIBUTES
from safe_dialog.errors import ModelError
from safe_dialog.storage import file_digest
from safe_dialog.zoo.bot_manifest import BotManifest
from safe_dialog.zoo.pretrained import loading

ADAPTER_CONFIG = "adapter_config.json"


@dataclass
class Checkpoint:
    """All but the weights, which are slow to load."""

    name: str
    folder: Path
    # The model itself, or an adapter's base.
    source: str
    revision: str | None
    config: Any
    tokenizer: Any
    manifest: BotManifest | None
    has_adapter: bool

    @property
    def attributes(self) -> list[str]:
        return (self.manifest and self.manifest.attributes) or []

    @property
    def positions(self) -> int:
        return getattr(self.config, "max_position_embeddings", None) or 512


@dataclass
class Weights(Checkpoint):
    model: Any

    def fit_vocabulary(self) -> None:
        if len(self.tokenizer) > self.model.get_input_embeddings().weight.shape[0]:
            self.model.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)


def open_checkpoint(checkpoint: str) -> Checkpoint:
    folder = Path(checkpoint).expanduser() if checkpoint.startswith("~/") else Path(checkpoint)
    source, revision = str(folder) if folder.is_dir() else checkpoint, None
    has_adapter = (folder / ADAPTER_CONFIG).is_file()
    with loading(checkpoint):
        if has_adapter:
            adapter = json.loads((folder / ADAPTER_CONFIG).read_text(encoding="utf-8"))
            source, revision = adapter["base_model_name_or_path"], adapter.get("revision")
    manifest = BotManifest.find(folder)
    if manifest and not all(name in ATTRIBUTES for name in manifest.attributes or ()):
        raise ModelError(f"{folder} has control tokens that this release doesn't know; upgrade it.")
    if has_adapter and Path(source).is_absolute():
        _check_base(folder, Path(source), manifest)
    with loading(f"{source}, the base of {checkpoint}" if has_adapter else checkpoint):
        config = AutoConfig.from_pretrained(source, revision=revision)
        if (folder / "tokenizer_config.json").is_file():
            tokenizer = AutoTokenizer.from_pretrained(str(folder))
        else:
            tokenizer = AutoTokenizer.from_pretrained(source, revision=revision)
    # Without its files, transformers makes a tokenizer that knows no words.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1 and not tokenizer.tokenize("a"):
        raise ModelError(f"{source} has no tokenizer; copy the tokenizer's files into it.")
    return Checkpoint(
        checkpoint, folder, source, revision, config, tokenizer, manifest, has_adapter
    )


def load_weights(checkpoint: str, dtype: Any, merge: bool = True) -> Weights:
    """Without `merge`, an adapter stays apart from its base, and can be trained."""
    found = open_checkpoint(checkpoint)
    kind = AutoModelForSeq2SeqLM if found.config.is_encoder_decoder else AutoModelForCausalLM
    # For a repository with only .bin weights, transformers would download a second copy.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    with loading(found.source):
        model, report = kind.from_pretrained(
            found.source, revision=found.revision, dtype=dtype, output_loading_info=True
        )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{found.source} lacks {len(missing):,} of its weights, such as {missing[0]}, which "
            "would be random; name a model that was trained to write text, or copy it again."
        )
    weights = Weights(**vars(found), model=model)
    if found.has_adapter:
        from peft import PeftModel

        with loading(checkpoint), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")
            weights.fit_vocabulary()
            adapted = PeftModel.from_pretrained(model, str(found.folder), is_trainable=not merge)
            weights.model = adapted.merge_and_unload() if merge else adapted
    return weights


def _check_base(adapter: Path, base: Path, manifest: BotManifest | None) -> None:
    if not base.is_dir():
        raise ModelError(
            f"{adapter} is an adapter for {base}, which is gone; put its new place in "
            f"base_model_name_or_path, in {ADAPTER_CONFIG}."
        )
    if manifest and manifest.revision not in (None, revision_of(str(base))):
        raise ModelError(f"{base} has changed since {adapter} was trained on it; train it again.")


def revision_of(checkpoint: str) -> str | None:
    """A digest of a folder's weights, or the commit of a downloaded Hugging Face model."""
    if (folder := Path(checkpoint).expanduser()).is_dir():
        paths = sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")])
        return hashlib.sha256(bytes.fromhex("".join(map(file_digest, paths)))).hexdigest()
    cached = try_to_load_from_cache(checkpoint, "config.json")
    return Path(cached).parent.name if isinstance(cached, str) else None
