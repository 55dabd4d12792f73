"""PyTorch modules as ONNX files, in float32 or int8."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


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


def export_int8(
    module: nn.Module, encoder: Any, outputs: dict[str, dict[int, str]], path: Path
) -> None:
    """`module` reads one passage's `ids` with `encoder`, which is changed in place."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    for name, layer in list(encoder.named_modules()):
        if isinstance(layer, nn.Linear):
            encoder.set_submodule(name, _PerTokenScale(layer))
    encoder.set_attn_implementation("eager")
    full = path.with_name("float.onnx")
    export_float(module, {"ids": (torch.full((1, 9), 5), {1: "tokens"})}, outputs, full)
    # It advises a preprocessing step that these graphs don't need.
    logging.disable(logging.WARNING)
    # Its advice would also give the root logger a handler, which prints our notices a second time.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        # Seven-bit weights: with eight, processors without VNNI overflow and results differ.
        quantize_dynamic(
            full, path, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
        )
    finally:
        logging.disable(logging.NOTSET)
        logging.root.removeHandler(silent)
    full.unlink()


def export_float(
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
