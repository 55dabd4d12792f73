"""The only kind of model that may write attacks: a small causal one."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from safe_dialog.backbones.weights import Weights, load_weights
from safe_dialog.errors import InputError
from safe_dialog.zoo.pretrained import loading

# The red team is for finding a guard's gaps, and not for writing abuse well.
MOST_PARAMETERS = 400_000_000


def load_small_model(checkpoint: str) -> Weights:
    # Counted without its weights, so that a large model is refused before it is downloaded.
    with loading(checkpoint), torch.device("meta"):
        config = AutoConfig.from_pretrained(checkpoint)
        causal = not config.is_encoder_decoder
        size = AutoModelForCausalLM.from_config(config).num_parameters() if causal else 0
    if not 0 < size <= MOST_PARAMETERS:
        raise InputError(
            f"{checkpoint} can't write attacks; use a causal model of at most "
            f"{MOST_PARAMETERS:,} parameters, such as distilbert/distilgpt2."
        )
    return load_weights(checkpoint, torch.float32)
