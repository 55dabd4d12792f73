"""The tokens of transformers' `generate`, as they are drawn."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Event
from typing import Any

import torch


def tapped(generate: Callable[..., object]) -> Iterator[int]:
    """`generate` writes one row, and stops when the reader does."""
    tokens, unwanted = SimpleQueue[int | None](), Event()

    def tap(input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        tokens.put(int(input_ids[0, -1]))
        return torch.tensor([unwanted.is_set()], device=input_ids.device)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(generate, stopping_criteria=[tap])
        writing.add_done_callback(lambda _: tokens.put(None))
        try:
            yield from iter(tokens.get, None)
        finally:
            unwanted.set()
        writing.result()
