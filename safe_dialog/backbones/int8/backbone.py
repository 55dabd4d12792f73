"""A local chat model on the int8 engine."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from safe_dialog.backbones.int8.export import STOP_TOKENS, converted
from safe_dialog.backbones.protocol import BackboneSettings, Prompt
from safe_dialog.backbones.sampling import SeededSampler
from safe_dialog.backbones.tokens import TokenBackbone
from safe_dialog.backbones.weights import open_checkpoint
from safe_dialog.errors import ModelError, first_line

# Prompts are always read in the same pieces, so a remembered start gives the very same numbers.
PIECE_TOKENS = 24
REMEMBERED_PIECES = 64

Floats = NDArray[np.float32]


class Decoder:
    """Runs the exported graph. Threads may share one: only the callers' caches change."""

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


class Int8Backbone(TokenBackbone):
    def __init__(self, checkpoint: str, settings: BackboneSettings) -> None:
        found = open_checkpoint(checkpoint)
        super().__init__(found, settings)
        path = converted(found)
        try:
            self.decoder = Decoder(path, torch.get_num_threads())
        except Exception as error:  # ONNX Runtime raises bare Exceptions.
            raise ModelError(
                f"{path} is damaged ({first_line(error)}); delete it, and it will be made again."
            ) from error

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        replies: list[list[int]] = [[] for _ in prompts]
        for start in range(0, len(prompts), self.settings.batch_size):
            for row, token in self._tokens(prompts[start : start + self.settings.batch_size]):
                replies[start + row].append(token)
        return [self.text(tokens) for tokens in replies]

    def stream(self, prompt: Prompt) -> Iterator[str]:
        return self._pieces(token for _, token in self._tokens([prompt]))

    def _tokens(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, int]]:
        """Each token as it is drawn, with the index of its prompt."""
        ids = [self.format.prompt_ids(prompt, self.room, self.controls) for prompt in prompts]
        cache = self.decoder.cache(len(ids), max(map(len, ids)) + self.new_tokens)
        logits = np.stack([self.decoder.read(row, cache[:, n, None]) for n, row in enumerate(ids)])
        logits[:, self._blank_tokens] = -np.inf
        states = (prompt.random_state() for prompt in prompts)
        sampler = SeededSampler(states, self.temperature, self.settings.top_p)
        rows = list(range(len(ids)))
        for step in range(self.new_tokens):
            logits[:, self._never_said] = -np.inf
            drawn = {
                row: sampler.draw(row, torch.from_numpy(logits[n])) for n, row in enumerate(rows)
            }
            yield from drawn.items()
            for n in reversed(range(len(rows))):
                if drawn[rows[n]] in self.decoder.stop_tokens:
                    # The last row takes a finished one's place, so that no more work goes into it.
                    cache[:, n], rows[n] = cache[:, len(rows) - 1], rows[-1]
                    rows.pop()
            if not rows or step + 1 == self.new_tokens:
                return
            lengths = [len(ids[row]) + step for row in rows]
            fed = [[drawn[row]] for row in rows]
            logits = self.decoder.extend(fed, lengths, cache[:, : len(rows)])[:, 0]

    def _target_logits(self, context: list[int], target: list[int]) -> torch.Tensor:
        ids = context + target[:-1]
        logits = self.decoder.extend([ids], [0], self.decoder.cache(1, len(ids)), len(target))
        return torch.from_numpy(logits[0])
