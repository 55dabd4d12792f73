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
    weights, _ = _read(folder / ENCODER)
    weights |= {f"pair_head.{name}": value for name, value in _read(folder / PAIR_HEAD)[0].items()}
    trained = trained_parameters(network)
    if missing := [name for name in trained if name not in weights]:
        raise ValueError(f"it has no {missing[0]}")
    load_weights(network, {name: torch.tensor(weights[name]) for name in trained})


def round_by_chance(network: Network, folder: Path, seed: int) -> None:
    """Keep, on average, what a network has learned since `load_exported` read it from `folder`.

    Brief training moves most weights by far less than one int8 step, so the next export would round
    them all back. Here a weight that went a tenth of a step goes the whole way one time in ten.
    """
    weights, steps = _read(folder / ENCODER)
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in trained_parameters(network).items():
        if name in steps:
            start, step = torch.tensor(weights[name]), torch.tensor(steps[name])
            moved = (parameter.detach().cpu() - start) / step
            levels = (moved + torch.rand(moved.shape, generator=generator)).floor()
            parameter.data.copy_(start + levels * step)


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The weights, and for those in int8, the step from each to its next level."""
    graph = onnx.load(path).graph
    stored = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    steps = {}
    for name in [name.removesuffix("_quantized") for name in stored if name.endswith("_quantized")]:
        levels = stored[f"{name}_quantized"].astype(np.float32)
        steps[name] = np.broadcast_to(stored[f"{name}_scale"], levels.shape)
        stored[name] = (levels - stored[f"{name}_zero_point"]) * steps[name]
    return _by_parameter(graph, stored), _by_parameter(graph, steps)


def _by_parameter(graph: onnx.GraphProto, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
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
