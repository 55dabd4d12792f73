"""The frozen layers under an adapter, run in int8 and remembered for each passage.

They are two thirds of an adapter's training time on a CPU. In int8 they also give the adapter the
same rounding errors that it will meet when it scores.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_dialog.classifiers.networks.quantise import export_int8
from safe_dialog.classifiers.onnx_engine import session
from safe_dialog.classifiers.text.windows import Tokens

# About 800 MB for a base-size model.
REMEMBERED_PASSAGES = 20_000


class _States(nn.Module):
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor) -> Any:
        return self.encoder(input_ids=ids)[0]


class FrozenStem:
    """For encoders laid out as BERT is: `embeddings`, then `encoder.layer`."""

    def __init__(self, encoder: Any, layers: int) -> None:
        self.encoder, self.layers = encoder, layers
        lower = deepcopy(encoder)
        lower.encoder.layer = lower.encoder.layer[:layers]
        with TemporaryDirectory() as folder:
            path = Path(folder, "stem.onnx")
            export_int8(_States(lower), lower, {"states": {1: "tokens"}}, path)
            self._session = session(path)
        self._states = lru_cache(REMEMBERED_PASSAGES)(self._run)

    def _run(self, tokens: Tokens) -> Tensor:
        states = self._session.run(None, {"ids": np.array([tokens], np.int64)})[0]
        return torch.from_numpy(states[0]).half()

    @contextmanager
    def skipped(self, passages: list[list[int]], slots: Tensor) -> Iterator[None]:
        """The encoder starts above the stem, from these passages' states at these packed slots."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            states = torch.cat([s.float() for s in pool.map(self._states, map(tuple, passages))])

        def in_place_of_embeddings(module: Any, inputs: Any, embedded: Tensor) -> Tensor:
            return embedded.flatten(0, 1).index_copy(0, slots, states).view_as(embedded)

        stack = self.encoder.encoder
        every_layer, stack.layer = stack.layer, stack.layer[self.layers :]
        hook = self.encoder.embeddings.register_forward_hook(in_place_of_embeddings)
        try:
            yield
        finally:
            hook.remove()
            stack.layer = every_layer
