"""Run a network in PyTorch: the paper's architectures have no ONNX export."""

from dataclasses import dataclass

import torch

from safe_dialog.classifiers.graph import Graph, Logits
from safe_dialog.classifiers.networks.base import GraphTensors, Network


@dataclass
class TorchEngine:
    network: Network

    @torch.no_grad()
    def run(self, graph: Graph) -> tuple[Logits, Logits]:
        turn, pair = self.network(GraphTensors.of(vars(graph), self.network.device))
        return turn.cpu().numpy(), pair.cpu().numpy()
