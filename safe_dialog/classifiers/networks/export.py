"""Write a trained network as the files that scoring loads."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.classifiers.networks import save_trained
from safe_dialog.classifiers.networks.attention import (
    TOKEN_WIDTH,
    TURN_WIDTH,
    AttentionNetwork,
)
from safe_dialog.classifiers.networks.base import Network
from safe_dialog.classifiers.networks.quantise import export_float, export_int8
from safe_dialog.zoo.manifest import ENCODER, PAIR_HEAD, WEIGHTS, Manifest


def write_weights(network: Network, manifest: Manifest, folder: Path) -> None:
    if isinstance(network, AttentionNetwork) and not manifest.lora_layers:
        export_onnx(network, folder)
    else:
        save_trained(network, folder / WEIGHTS)
        # safetensors makes its file private, which would break a shared model folder.
        (folder / WEIGHTS).chmod(folder.stat().st_mode & 0o666)


class _PassageEncoder(nn.Module):
    def __init__(self, network: AttentionNetwork) -> None:
        super().__init__()
        self.encoder, self.turn_head = network.encoder, network.turn_head

    def forward(self, ids: Tensor) -> Any:
        return self.turn_head(self.encoder(input_ids=ids)[0], ids >= 0)


def export_onnx(network: AttentionNetwork, folder: Path) -> None:
    """An int8 encoder for one passage at a time, and the pair head in float32."""
    _merge_lora(network)
    outputs = {"logits": {}, "vector": {}, "states": {1: "tokens"}}
    export_int8(_PassageEncoder(network), network.encoder, outputs, folder / ENCODER)
    pairs: dict[str, tuple[Tensor, dict[int, str]]] = {}
    for side, length in (("reply", 5), ("target", 7)):
        axes = {0: "pairs", 1: side}
        pairs[f"{side}_tokens"] = (torch.zeros(2, length, TOKEN_WIDTH), axes)
        pairs[f"{side}_mask"] = (torch.ones(2, length, dtype=torch.bool), axes)
    pairs["vectors"] = (torch.zeros(2, 3, TURN_WIDTH), {0: "pairs"})
    pairs["distance"] = (torch.ones(2, dtype=torch.long), {0: "pairs"})
    export_float(network.pair_head, pairs, {"logits": {0: "pairs"}}, folder / PAIR_HEAD)


def _merge_lora(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        layer: Any = module
        if hasattr(layer, "lora_A"):
            layer.merge()
            network.set_submodule(name, layer.get_base_layer())
