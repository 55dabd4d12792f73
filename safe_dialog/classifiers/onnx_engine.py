"""Run an exported classifier on ONNX Runtime.

Each passage goes through the encoder alone. Dynamic quantisation takes its scales from the whole
input, so this is what keeps a verdict the same whatever else is being scored.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from safe_dialog.classifiers.graph import PAIR_OUTPUTS, Graph, Logits, Pair
from safe_dialog.classifiers.text.windows import Tokens
from safe_dialog.classifiers.work import current_work, usable_cores
from safe_dialog.zoo.manifest import ENCODER, PAIR_HEAD

REMEMBERED_PASSAGES = 1024
PAIRS_AT_ONCE = 16
RUNS_BEFORE_WIDENING = 8


class Encoding(NamedTuple):
    logits: Logits
    vector: NDArray[np.float32]
    tokens: NDArray[np.float32]


def session(path: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Or else its threads keep their cores busy between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class OnnxEngine:
    def __init__(self, folder: Path) -> None:
        self._encoder, self._pair_head = session(folder / ENCODER), session(folder / PAIR_HEAD)
        self._cores = usable_cores()
        # Threads don't survive a fork, so each process has its own.
        self._wide = lru_cache(1)(lambda pid: session(folder / ENCODER, min(4, self._cores)))
        self._slot: Any = lru_cache(REMEMBERED_PASSAGES)(lambda tokens: [])
        self._callers: list[Graph] = []
        self._runs = 0

    def forget(self) -> None:
        """Drop the remembered passages."""
        self._slot.cache_clear()

    def run(self, graph: Graph) -> tuple[Logits, Logits]:
        self._callers.append(graph)
        try:
            passages = self._encodings(list(graph.passages))
        finally:
            self._callers.pop()
        nodes = [passages[index] for index in graph.node_passage]
        pair_logits = np.empty((len(graph.pairs), PAIR_OUTPUTS), np.float32)
        work = current_work()
        work.expect(len(graph.pairs))  # A pair costs about as much as a token.
        for start in range(0, len(graph.pairs), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            with work.step():
                pair_logits[part] = self._read_pairs(graph.pairs[part], nodes, graph.node_parent)
        return np.stack([node.logits for node in nodes]), pair_logits

    def _encodings(self, passages: list[Tokens]) -> list[Encoding]:
        slots: dict[Tokens, list[Encoding]] = {tokens: self._slot(tokens) for tokens in passages}
        new = sorted((tokens for tokens in passages if not slots[tokens]), key=len, reverse=True)
        work = current_work()
        work.expect(sum(map(len, new)))

        def encode(tokens: Tokens, encoder: onnxruntime.InferenceSession = self._encoder) -> None:
            with work.step():
                outputs = encoder.run(None, {"ids": np.array([tokens], np.int64)})
            slots[tokens].append(Encoding(*(output[0] for output in outputs)))

        self._runs += 1
        cores = self._cores if len(self._callers) == 1 else 1
        if cores > 1 and len(new) > 1:
            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(encode, new))
        else:
            # A lone passage is split over the cores, once there have been enough to repay a
            # second session's loading.
            wide = cores > 1 and self._runs > RUNS_BEFORE_WIDENING
            for tokens in new:
                encode(tokens, self._wide(os.getpid()) if wide else self._encoder)
        return [slots[tokens][0] for tokens in passages]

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
