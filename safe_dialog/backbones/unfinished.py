"""A decoding loop for transformers' `generate` that runs the model only on unfinished replies."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationMixin

from safe_dialog.backbones.continuations import Continuations


def takes_usual_inputs(model: Any) -> bool:
    """Not one with an encoder, or with its own way to take a step, as Mamba has."""
    usual = GenerationMixin.prepare_inputs_for_generation
    own = type(model).prepare_inputs_for_generation
    return own is usual and not model.config.is_encoder_decoder


def decode_unfinished(
    prompts: Sequence[list[int]],
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    **_: Any,
) -> Tensor:
    """Greedy decoding. The processors still see every row, since they know rows by their place."""
    following, start = Continuations(model, prompts), input_ids.shape[1]
    live = torch.ones(len(prompts), dtype=torch.bool, device=input_ids.device)
    while live.any():
        said = input_ids[:, start:].tolist()
        logits = following([(n, tuple(said[n])) for n in live.nonzero()[:, 0].tolist()]).float()
        scores = logits.new_zeros(len(prompts), logits.shape[1])
        scores[live] = logits
        chosen = logits_processor(input_ids, scores).argmax(1, keepdim=True)
        chosen[~live] = generation_config.pad_token_id
        input_ids = torch.cat([input_ids, chosen], 1)
        live &= ~stopping_criteria(input_ids, scores)
    return input_ids
