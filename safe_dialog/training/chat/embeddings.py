"""The control tokens' embeddings: where they start, and how they learn apart from the rest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.backbones.controls import all_tokens
from safe_dialog.backbones.weights import Weights
from safe_dialog.training.chat.config import RetrainConfig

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
# In the name of the parameter that holds the control tokens: peft's, and ours.
OWN_PARAMETER = "trainable_tokens_delta"


@torch.no_grad()
def add_controls(weights: Weights, config: RetrainConfig) -> list[int]:
    """The ids of the control tokens. Those that the model lacks are added."""
    tokenizer, tokens = weights.tokenizer, all_tokens(config.controlled)
    if new := [token for token in tokens if token not in tokenizer.get_added_vocab()]:
        starts = {t: tokenizer(MEANINGS[t], add_special_tokens=False).input_ids for t in new}
        tokenizer.add_tokens(new, special_tokens=True)
        weights.fit_vocabulary()
        table = weights.model.get_input_embeddings().weight
        for token in new:
            drawn = config.token_start == "random"
            start = (
                torch.normal(table.mean(0), table.std(0)) if drawn else table[starts[token]].mean(0)
            )
            table[tokenizer.convert_tokens_to_ids(token)] = start
    return list(tokenizer.convert_tokens_to_ids(tokens))


def token_rate(model: Any, config: RetrainConfig) -> float:
    """T5's embeddings are a hundred times the size of GPT-2's, so the rate goes by their size."""
    table = model.get_input_embeddings().weight.detach()
    return config.token_rate * float(table.std(0).mean()) or config.rate


@contextmanager
def learning_apart(model: Any, ids: list[int]) -> Iterator[None]:
    """Meanwhile these tokens' rows have a parameter to themselves, which is added to them."""
    table = model.get_input_embeddings().weight
    change = nn.Parameter(table.new_zeros(len(ids), table.shape[1]))

    def read(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        found = (inputs[0][..., None] == inputs[0].new_tensor(ids)).to(change)
        return output + getattr(module, "embed_scale", 1.0) * (found @ change).to(output)

    def written(_: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        places = torch.tensor(ids, device=logits.device)
        return logits.index_add_(-1, places, nn.functional.linear(inputs[0], change).to(logits))

    model.register_parameter(OWN_PARAMETER, change)
    with ExitStack() as hooks:
        for module in model.modules():
            if getattr(module, "weight", None) is table:
                hook = read if isinstance(module, nn.Embedding) else written
                hooks.enter_context(module.register_forward_hook(hook))
        yield
    delattr(model, OWN_PARAMETER)
    table.data[ids] += change.data
