"""The architectures. Each maps a batch's graph to head logits and pair logits."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from safe_dialog.classifiers.networks.attention import AttentionNetwork
from safe_dialog.classifiers.networks.base import Network, load_base
from safe_dialog.classifiers.networks.paper import CausalNetwork, NbowNetwork, PairNetwork
from safe_dialog.zoo.manifest import Manifest

NETWORKS: dict[str, type[Network]] = {
    "attention": AttentionNetwork,
    "nbow": NbowNetwork,
    "pair": PairNetwork,
    "causal": CausalNetwork,
}


def build_network(design: Manifest, heads: int) -> Network:
    return NETWORKS[design.architecture](load_base(design), heads)


def trained_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: each for name, each in module.named_parameters() if each.requires_grad}


def save_trained(network: Network, path: Path) -> None:
    """Save only what training changes; the rest comes from the base model."""
    save_file({name: p.detach().cpu() for name, p in trained_parameters(network).items()}, path)


def load_trained(network: Network, path: Path) -> None:
    weights = load_file(path)
    if trained_parameters(network).keys() != weights.keys():
        raise ValueError(f"{path} holds the weights of another architecture")
    load_weights(network, weights)


def load_weights(network: Network, weights: dict[str, Tensor]) -> None:
    """The network may have gained heads, which keep their fresh weights."""
    for name, stored in weights.items():
        own = network.get_parameter(name).data
        (own[: len(stored)] if name.startswith("turn_head.") else own).copy_(stored)
