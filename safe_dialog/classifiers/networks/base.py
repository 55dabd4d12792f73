"""What the architectures share: the base model, and a graph as tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.precision import has_bfloat16
from safe_dialog.zoo.pretrained import loading

LORA_RANK = 16


@dataclass
class GraphTensors:
    passages: list[list[int]]
    node_passage: Tensor
    node_parent: Tensor
    reply: Tensor
    target: Tensor
    distance: Tensor
    # In training, the turn that each node is a window of.
    node_turn: Tensor | None = None

    @classmethod
    def of(cls, batch: Mapping[str, Any], device: torch.device) -> "GraphTensors":
        def indices(name: str) -> Tensor:
            return torch.tensor(batch[name], dtype=torch.long, device=device)

        passages = [list(tokens) for tokens in batch["passages"]]
        reply, target, distance = indices("pairs").reshape(-1, 3).unbind(1)
        turns = indices("node_turn") if "node_turn" in batch else None
        return cls(
            passages,
            indices("node_passage"),
            indices("node_parent"),
            reply,
            target,
            distance,
            turns,
        )

    def standing_for(self, provoking: Tensor) -> Tensor:
        """For each node, the most provoking window of its turn, which replies are read against."""
        if self.node_turn is None:
            return torch.arange(len(provoking), device=provoking.device)
        same = self.node_turn[:, None] == self.node_turn
        return provoking.detach().expand_as(same).masked_fill(~same, -torch.inf).argmax(1)


class Network(nn.Module):
    """`encoder` learns at the base rate, and everything else at the heads' rate."""

    def __init__(self, encoder: Any, heads: int) -> None:
        super().__init__()
        self.encoder = encoder

    def prepare_to_train(self, lora_layers: int) -> None:
        """Called on the training device, for set-up that scoring shouldn't pay for."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Dropout inside the encoder costs a third of the speed on a CPU.
        self.encoder.eval()
        return self

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def has_bfloat16(self) -> bool:
        on_gpu = self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        return on_gpu or has_bfloat16(self.device)

    def padded(self, sequences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        lengths = np.array([len(tokens) for tokens in sequences])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = list(chain.from_iterable(sequences))
        return torch.from_numpy(ids).to(self.device), torch.from_numpy(mask).to(self.device)


def load_base(design: Manifest) -> Any:
    from transformers import AutoModel

    with loading(design.base):
        encoder = AutoModel.from_pretrained(
            design.base, revision=design.revision, dtype=torch.float32
        )
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None
    # Words that training never sees keep their place among the words that it does.
    encoder.get_input_embeddings().requires_grad_(False)
    if design.lora_layers:
        _add_lora(encoder, design.lora_layers)
    return encoder


def _add_lora(encoder: Any, layers: int) -> None:
    from peft import LoraConfig, inject_adapter_in_model

    depth = encoder.config.num_hidden_layers
    top = [f".{index}." for index in range(max(0, depth - layers), depth)]
    targets = [
        name
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear) and any(layer in name for layer in top)
    ]
    lora = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules=targets)
    inject_adapter_in_model(lora, encoder)
