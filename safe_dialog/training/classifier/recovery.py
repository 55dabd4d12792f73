"""Read an exported classifier's weights back into a network, so that it can be trained further."""

import re
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from safe_dialog.classifiers.networks import load_weights, trained_parameters
from safe_dialog.classifiers.networks.base import Network
from safe_dialog.zoo.manifest import ENCODER, PAIR_HEAD


def load_exported(network: Network, folder: Path) -> None:
    """What int8 rounded away stays lost, so the network is the very one that was measured."""
    weights = _weights(folder / ENCODER)
    weights |= {f"pair_head.{name}": value for name, value in _weights(folder / PAIR_HEAD).items()}
    trained = trained_parameters(network)
    if missing := [name for name in trained if name not in weights]:
        raise ValueError(f"it has no {missing[0]}")
    load_weights(network, {name: torch.tensor(weights[name]) for name in trained})


def _weights(path: Path) -> dict[str, np.ndarray]:
    graph = onnx.load(path).graph
    stored = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for name in [name.removesuffix("_quantized") for name in stored if name.endswith("_quantized")]:
        levels = stored[f"{name}_quantized"].astype(np.float32)
        stored[name] = (levels - stored[f"{name}_zero_point"]) * stored[f"{name}_scale"]
    for node in graph.node:
        source = node.input[-1 if node.op_type == "Identity" else 1 :][:1]
        name = "".join(source).removesuffix("_quantized")
        if name not in stored:
            continue
        if node.op_type == "Identity":  # Equal weights are stored once.
            stored[node.output[0]] = stored[name]
        elif node.op_type in ("MatMul", "MatMulInteger"):
            # The exporter drops these weights' names, but names the node after its module.
            module = re.sub(r"/(\w+)/(?=\1\.\d)", "/", node.name).strip("/").split("/")[:-1]
            stored[".".join([*module, "weight"])] = stored[name].T
    return stored
