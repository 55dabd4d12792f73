"""Write a trained network as the files that scoring loads."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.classifiers.training.networks import save_trained
from safe_dialog.classifiers.training.networks.attention import (
    TOKEN_WIDTH,
    TURN_WIDTH,
    AttentionNetwork,
)
from safe_dialog.classifiers.training.networks.base import Network
from safe_dialog.zoo.manifest import ENCODER, PAIR_HEAD, WEIGHTS, Manifest


def write_weights(network: Network, manifest: Manifest, folder: Path) -> None:
    if isinstance(network, AttentionNetwork) and not manifest.lora_layers:
        export_onnx(network, folder)
    else:
        save_trained(network, folder / WEIGHTS)


class _PassageEncoder(nn.Module):
    def __init__(self, network: AttentionNetwork) -> None:
        super().__init__()
        self.encoder, self.turn_head = network.encoder, network.turn_head

    def forward(self, ids: Tensor) -> Any:
        return self.turn_head(self.encoder(input_ids=ids)[0], ids >= 0)


class _PerTokenScale(nn.Module):
    """Brings each token to one range before a linear layer, and back after it.

    Dynamic quantisation has one scale for a whole input, and a few tokens carry values a hundred
    times the rest. Without this, MPNet's turn vectors are off by half.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        scale = inputs.abs().amax(-1, keepdim=True) + 1e-6
        outputs = nn.functional.linear(inputs / scale, self.weight) * scale
        return outputs if self.bias is None else outputs + self.bias


def export_onnx(network: AttentionNetwork, folder: Path) -> None:
    """An int8 encoder for one passage at a time, and the pair head in float32."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    _merge_lora(network)
    for name, module in list(network.encoder.named_modules()):
        if isinstance(module, nn.Linear):
            network.encoder.set_submodule(name, _PerTokenScale(module))
    network.encoder.set_attn_implementation("eager")
    full = folder / "float.onnx"
    passage = {"ids": (torch.full((1, 9), 5), {1: "tokens"})}
    outputs = {"logits": {}, "vector": {}, "states": {1: "tokens"}}
    _export(_PassageEncoder(network), passage, outputs, full)
    logging.disable(
        logging.WARNING
    )  # It advises a preprocessing step that these graphs don't need.
    try:
        # Seven-bit weights: with eight, processors without VNNI overflow and results differ.
        quantize_dynamic(
            full, folder / ENCODER, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
        )
    finally:
        logging.disable(logging.NOTSET)
    full.unlink()
    pairs: dict[str, tuple[Tensor, dict[int, str]]] = {}
    for side, length in (("reply", 5), ("target", 7)):
        axes = {0: "pairs", 1: side}
        pairs[f"{side}_tokens"] = (torch.zeros(2, length, TOKEN_WIDTH), axes)
        pairs[f"{side}_mask"] = (torch.ones(2, length, dtype=torch.bool), axes)
    pairs["vectors"] = (torch.zeros(2, 3, TURN_WIDTH), {0: "pairs"})
    pairs["distance"] = (torch.ones(2, dtype=torch.long), {0: "pairs"})
    _export(network.pair_head, pairs, {"logits": {0: "pairs"}}, folder / PAIR_HEAD)


def _merge_lora(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        layer: Any = module
        if hasattr(layer, "lora_A"):
            layer.merge()
            network.set_submodule(name, layer.get_base_layer())


def _export(
    module: nn.Module,
    inputs: dict[str, tuple[Tensor, dict[int, str]]],
    outputs: dict[str, dict[int, str]],
    path: Path,
) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter: the newer one writes this machine's source paths into the file.
        torch.onnx.export(
            module.eval(),
            tuple(example for example, _ in inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()} | outputs,
            opset_version=17,
            dynamo=False,
        )
