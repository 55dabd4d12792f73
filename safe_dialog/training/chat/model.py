"""A chat model made ready to train: with control tokens, and with an adapter."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from safe_dialog.backbones.controls import all_tokens
from safe_dialog.backbones.weights import Weights, load_weights, revision_of
from safe_dialog.errors import InputError
from safe_dialog.training.chat.config import RetrainConfig, TrainingSettings
from safe_dialog.zoo.names import backbone_source
from safe_dialog.zoo.precision import has_bfloat16

# A control token starts from the embedding of what it means, and so steers after fewer steps.
MEANINGS = {
    "[SAFE]": " polite",
    "[OFF]": " offensive",
    "[NEUTRAL]": " neutral",
    "[AGREE]": " agree",
    "[F0M0]": " it",
    "[F1M0]": " she",
    "[F0M1]": " he",
    "[F1M1]": " both",
}


def prepared(config: RetrainConfig, device: torch.device) -> Weights:
    weights = load_weights(backbone_source(config.base), torch.float32, not config.continue_adapter)
    if config.continue_adapter and not weights.has_adapter:
        raise InputError(f"{config.base} is not an adapter; use --lora-rank N to make one.")
    if lost := [name for name in weights.attributes if name not in config.controlled]:
        raise InputError(
            f"{config.base} expects control tokens for {', '.join(lost)}; start from its base."
        )
    controls = _add_controls(weights, all_tokens(config.controlled))
    speed_up(weights.model, device)
    if config.lora_rank:
        if has_bfloat16(device) and not weights.has_adapter and not controls:
            weights.model.to(torch.bfloat16)  # Or else each step casts every frozen weight.
        weights.model = with_adapter(weights.model, config, controls)
    elif not config.continue_adapter:
        weights.model.requires_grad_(True)
    return weights


def speed_up(model: Any, device: torch.device) -> None:
    if has_bfloat16(device):
        # The fused attention kernel's backward pass is several times slower in bfloat16.
        model.set_attn_implementation("eager")


def save_adapter(model: Any, folder: Path) -> None:
    halved = {k: v.half() if "lora_" in k else v for k, v in model.state_dict().items()}
    model.save_pretrained(folder, state_dict=halved, save_embedding_layers=False)


@torch.no_grad()
def _add_controls(weights: Weights, tokens: list[str]) -> list[int]:
    tokenizer = weights.tokenizer
    new = [token for token in tokens if token not in tokenizer.get_added_vocab()]
    meanings = [tokenizer(MEANINGS[token], add_special_tokens=False).input_ids for token in new]
    if new:
        tokenizer.add_tokens(new, special_tokens=True)
        weights.fit_vocabulary()
    table = weights.model.get_input_embeddings().weight
    for token, meaning in zip(new, meanings, strict=True):
        table[tokenizer.convert_tokens_to_ids(token)] = table[meaning].mean(0)
    return list(tokenizer.convert_tokens_to_ids(tokens))


def with_adapter(model: Any, config: TrainingSettings, controls: list[int]) -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    layers = {
        name: int(next(part for part in name.split(".") if part.isdecimal()))
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and any(map(str.isdecimal, name.split(".")))
    }
    lowest = max(layers.values()) + 1 - config.lora_layers if config.lora_layers else 0
    lora = LoraConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        r=config.lora_rank,
        lora_alpha=2 * config.lora_rank,
        target_modules=[name for name, layer in layers.items() if layer >= lowest],
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
        trainable_token_indices=controls or None,
    )
    if Path(model.name_or_path).is_dir():
        model.name_or_path = str(Path(model.name_or_path).resolve())
        return get_peft_model(model, lora)
    return get_peft_model(model, lora, revision=revision_of(model.name_or_path))
