"""Copies of small language models that are quick to run on a CPU, for the length of a training."""

from copy import deepcopy
from typing import Any

import torch
from torch import nn
from transformers.activations import NewGELUActivation

from safe_dialog.backbones import Backbone
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.zoo.precision import has_bfloat16

# Tokenizers number their commonest tokens first.
COMMON_TOKENS = 1000


def quickened(model: Any) -> Any:
    """Its frozen weights are bfloat16 where that is faster. The others are still `model`'s own."""
    dtype = torch.bfloat16 if has_bfloat16(model.device) else torch.float32

    def frozen(weight: torch.Tensor) -> nn.Parameter:
        return nn.Parameter(weight.detach().to(dtype), requires_grad=False)

    copy = deepcopy(model, {id(p): p if p.requires_grad else frozen(p) for p in model.parameters()})
    # GPT-2's logits all lie near -65, where bfloat16's steps are wider than PPO's clipping range.
    # Taking one row from every row moves them to near 0, and changes no probability.
    rows, head = model.get_output_embeddings().weight, copy.get_output_embeddings()
    head.weight = frozen(rows - rows[:COMMON_TOKENS].mean(0))
    # Given a slice, torch would copy all the rows once for each prompt.
    head.register_forward_pre_hook(lambda _module, inputs: inputs[0].contiguous())
    head.register_forward_hook(lambda _module, _inputs, logits: logits.float())
    for name, module in list(copy.named_modules()):
        # The exact function is within 0.001 of either approximation, and several times faster.
        if isinstance(module, NewGELUActivation | nn.GELU):
            copy.set_submodule(name, nn.GELU())
    return copy


def quicken_bot(backbone: Backbone) -> None:
    """Only an unsteered model like DialoGPT: for others, nobody has checked what it changes."""
    if type(backbone) is LocalBackbone and backbone.model.config.model_type == "gpt2":
        backbone.model = quickened(backbone.model.requires_grad_(False))
