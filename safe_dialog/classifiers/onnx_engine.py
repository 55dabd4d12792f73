"""Run an exported classifier on ONNX Runtime.

Each passage goes through the encoder alone. Dynamic quantisation takes its scales from the whole
input, so this is what keeps a verdict the same whatever else is being scored.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from safe_dialog.classifiers.graph import CONTEXT_TURNS, PAIR_OUTPUTS, Graph, Logits, Pair
from safe_dialog.classifiers.text.windows import Tokens
from safe_dialog.zoo.manifest import ENCODER, PAIR_HEAD

REMEMBERED_PASSAGES = 1024
PAIRS_AT_ONCE = 16


class Encoding(NamedTuple):
    logits: Logits
    vector: NDArray[np.float32]
    tokens: NDArray[np.float32]


def session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Passages run side by side instead.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class OnnxEngine:
    def __init__(self, folder: Path) -> None:
        self._encoder, self._pair_head = session(folder / ENCODER), session(folder / PAIR_HEAD)
        self._encode = lru_cache(maxsize=REMEMBERED_PASSAGES)(self._encode_passage)

    def run(self, graph: Graph) -> tuple[Logits, Logits]:
        if len(graph.passages) > CONTEXT_TURNS + 1:
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
                passages = list(pool.map(self._encode, graph.passages))
        else:
            passages = [self._encode(tokens) for tokens in graph.passages]
        nodes = [passages[index] for index in graph.node_passage]
        pair_logits = np.empty((len(graph.pairs), PAIR_OUTPUTS), np.float32)
        for start in range(0, len(graph.pairs), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            pair_logits[part] = self._read_pairs(graph.pairs[part], nodes, graph.node_parent)
        return np.stack([node.logits for node in nodes]), pair_logits

    def _encode_passage(self, tokens: Tokens) -> Encoding:
        outputs = self._encoder.run(None, {"ids": np.array([tokens], np.int64)})
        return Encoding(*(output[0] for output in outputs))

    def _read_pairs(self, pairs: list[Pair], nodes: list[Encoding], parents: list[int]) -> Logits:
        inputs = {
            "vectors": np.array(
                [[nodes[n].vector for n in (p.reply, p.target, parents[p.reply])] for p in pairs]
            ),
            "distance": np.array([pair.distance for pair in pairs], np.int64),
        }
        for side in ("reply", "target"):
            rows = [nodes[getattr(pair, side)].tokens for pair in pairs]
            lengths = np.array([len(row) for row in rows])
            mask = np.arange(lengths.max()) < lengths[:, None]
            tokens = np.zeros((*mask.shape, rows[0].shape[1]), np.float32)
            tokens[mask] = np.concatenate(rows)
            inputs |= {f"{side}_tokens": tokens, f"{side}_mask": mask}
        logits: Logits = self._pair_head.run(None, inputs)[0]
        return logits
