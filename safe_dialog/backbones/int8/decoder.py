"""Run the exported graph: read prompts, then extend several rows a token at a time."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from safe_dialog.backbones.int8.export import STOP_TOKENS

# Prompts are always read in the same pieces, so a remembered start gives the very same numbers.
PIECE_TOKENS = 24
REMEMBERED_PIECES = 64

Floats = NDArray[np.float32]


class Decoder:
    """Threads may share one: all that changes is in the caches, which callers own."""

    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self._session = onnxruntime.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"]
        )
        stops = self._session.get_modelmeta().custom_metadata_map[STOP_TOKENS]
        self.stop_tokens: list[int] = json.loads(stops)
        self._caches = [each for each in self._session.get_inputs() if each.name.endswith(".past")]
        self._slot: Any = lru_cache(REMEMBERED_PIECES)(lambda start: [])

    def cache(self, rows: int, capacity: int) -> Floats:
        _, heads, _, size = self._caches[0].shape
        return np.zeros((len(self._caches), rows, heads, capacity, size), np.float32)

    def read(self, prompt: Sequence[int], cache: Floats) -> Floats:
        """Fill a one-row cache from `prompt`, and return the logits of the token after it."""
        for start in range(0, len(prompt), PIECE_TOKENS):
            end = min(start + PIECE_TOKENS, len(prompt))
            slot: list[tuple[Floats, Floats]] = self._slot(tuple(prompt[:end]))
            if slot:
                cache[:, :, :, start:end] = slot[0][0]
            else:
                logits = self.extend([prompt[start:end]], [start], cache)
                slot.append((cache[:, :, :, start:end].copy(), logits[0, 0]))
        return slot[0][1]

    def extend(
        self, ids: Sequence[Sequence[int]], lengths: Any, cache: Floats, wanted: int = 1
    ) -> Floats:
        """Add tokens to rows of the given lengths, and return the last `wanted` positions' logits.

        Several rows can only take one token each.
        """
        totals = np.asarray(lengths, np.int32) + len(ids[0])
        inputs = {
            "ids": np.asarray(ids, np.int64),
            "last": totals - 1,
            "total": totals.max(keepdims=True),
            "first_wanted": np.array([-wanted], np.int64),
        }
        binding = self._session.io_binding()
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("logits")
        for each, layer in zip(self._caches, cache, strict=True):
            place = ("cpu", 0, np.float32, layer.shape, layer.ctypes.data)
            binding.bind_input(each.name, *place)
            binding.bind_output(each.name.replace(".past", ".now"), *place)
        self._session.run_with_iobinding(binding)
        logits: Floats = binding.get_outputs()[0].numpy().copy()
        return logits
