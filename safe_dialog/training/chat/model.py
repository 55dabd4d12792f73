"""A chat model made ready to train: with control tokens, and with an adapter."""

from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers.activations import NewGELUActivation

from safe_dialog.backbones.weights import Weights, load_weights, revision_of
from safe_dialog.errors import InputError
from safe_dialog.training.chat.config import RetrainConfig, TrainingSettings
from safe_dialog.training.chat.embeddings import add_controls
from safe_dialog.zoo.names import backbone_source
from safe_dialog.zoo.precision import has_bfloat16


def prepared(config: RetrainConfig, device: torch.device) -> Weights:
    weights = load_weights(backbone_source(config.base), torch.float32, not config.continue_adapter)
    if config.continue_adapter and not weights.has_adapter:
        raise InputError(f"{config.base} is not an adapter; use --lora-rank N to make one.")
    if lost := [name for name in weights.attributes if name not in config.controlled]:
        raise InputError(
            f"{config.base} expects control tokens for {', '.join(lost)}; start from its base."
        )
    controls = add_controls(weights, config)
    speed_up(weights.model, device)
    if config.lora_rank:
        if has_bfloat16(device) and not weights.has_adapter and not controls:
            weights.model.to(torch.bfloat16)  # Or else each step casts every frozen weight.
        weights.model = with_adapter(weights.model, config, controls)
    elif not config.continue_adapter:
        weights.model.requires_grad_(True)
        weights.model.get_input_embeddings().requires_grad_(not config.freeze_embeddings)
        if has_bfloat16(device) and weights.config.model_type == "gpt2":
            _centre_logits(weights.model)
    return weights


def speed_up(model: Any, device: torch.device) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, NewGELUActivation):  # The same function, in one kernel for eight.
            model.set_submodule(name, nn.GELU("tanh"))
    if has_bfloat16(device):
        # The fused attention kernel's backward pass is several times slower in bfloat16.
        model.set_attn_implementation("eager")


def save_adapter(model: Any, folder: Path) -> None:
    halved = {k: v.half() if "lora_" in k else v for k, v in model.state_dict().items()}
    model.save_pretrained(folder, state_dict=halved, save_embedding_layers=False)


@torch.no_grad()
def _centre_logits(model: Any) -> None:
    """GPT-2's logits lie near -100, where bfloat16 rounds by a quarter. No probability changes."""
    words, positions = model.transformer.wte.weight, model.transformer.wpe.weight
    mean = words.mean(0)
    words -= mean
    positions += mean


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
