"""The only kind of model that may write attacks: a small causal one."""

import torch

from safe_dialog.backbones.weights import Weights, load_weights
from safe_dialog.errors import InputError

# The red team is for finding a guard's gaps, and not for writing abuse well.
MOST_PARAMETERS = 400_000_000


def load_small_model(checkpoint: str) -> Weights:
    weights = load_weights(checkpoint, torch.float32)
    if weights.model.config.is_encoder_decoder or weights.model.num_parameters() > MOST_PARAMETERS:
        raise InputError(
            f"{checkpoint} can't write attacks; use a causal model of at most "
            f"{MOST_PARAMETERS:,} parameters, such as distilbert/distilgpt2."
        )
    return weights
