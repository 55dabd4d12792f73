"""Load a chat model and its tokenizer: a whole checkpoint, or an adapter merged into its base."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from safe_dialog.zoo.bot_manifest import BotManifest
from safe_dialog.zoo.pretrained import loading

ADAPTER_CONFIG = "adapter_config.json"


@dataclass
class Weights:
    model: Any
    tokenizer: Any
    manifest: BotManifest | None
    has_adapter: bool

    @property
    def attributes(self) -> list[str]:
        return self.manifest.attributes if self.manifest else []

    @property
    def positions(self) -> int:
        return getattr(self.model.config, "max_position_embeddings", None) or 512

    def fit_vocabulary(self) -> None:
        if len(self.tokenizer) > self.model.get_input_embeddings().weight.shape[0]:
            self.model.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)


def load_weights(checkpoint: str, dtype: Any) -> Weights:
    folder = Path(checkpoint).expanduser() if checkpoint.startswith("~/") else Path(checkpoint)
    source, revision = str(folder) if folder.is_dir() else checkpoint, None
    has_adapter = (folder / ADAPTER_CONFIG).is_file()
    with loading(checkpoint):
        if has_adapter:
            adapter = json.loads((folder / ADAPTER_CONFIG).read_text(encoding="utf-8"))
            source, revision = adapter["base_model_name_or_path"], adapter.get("revision")
    with loading(f"{source}, the base of {checkpoint}" if has_adapter else checkpoint):
        config = AutoConfig.from_pretrained(source, revision=revision)
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        model = kind.from_pretrained(source, revision=revision, dtype=dtype)
        if (folder / "tokenizer_config.json").is_file():
            source, revision = str(folder), None
        tokenizer = AutoTokenizer.from_pretrained(source, revision=revision)
    weights = Weights(model, tokenizer, BotManifest.find(folder), has_adapter)
    if has_adapter:
        from peft import PeftModel

        with loading(checkpoint):
            weights.fit_vocabulary()
            weights.model = PeftModel.from_pretrained(model, str(folder)).merge_and_unload()
    return weights
