"""A causal model's next-token logits for sequences that grow a token at a time, with its cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from safe_dialog.backbones.padding import padded

# The number of a prompt, and the tokens that have followed it.
Row = tuple[int, tuple[int, ...]]


class Continuations:
    """First call it with no tokens after any prompt; then with rows that extend the last call's."""

    def __init__(self, model: Any, prompts: Sequence[list[int]]) -> None:
        self.model = model
        # Draws from one prompt read it once.
        unique = {ids: n for n, ids in enumerate(dict.fromkeys(map(tuple, prompts)))}
        self._starts = [unique[tuple(ids)] for ids in prompts]
        self._prompts, self._seen = padded(list(unique), 0, model.device, "left")
        self._cache: Any = None
        self._places: dict[Row, int] = {}

    def __call__(self, rows: Sequence[Row]) -> Tensor:
        return self._advance(self.model, rows, "logits", logits_to_keep=1)

    def states(self, rows: Sequence[Row]) -> Tensor:
        """The last hidden state of each row, in place of its logits."""
        return self._advance(self.model.base_model, rows, "last_hidden_state")

    @torch.no_grad()
    def _advance(self, model: Any, rows: Sequence[Row], wanted: str, **more: Any) -> Tensor:
        if self._cache is None:
            ids, places = self._prompts, [self._starts[number] for number, _ in rows]
        else:
            order = [self._places[number, tokens[:-1]] for number, tokens in rows]
            if order != list(range(len(self._seen))):
                self._cache.reorder_cache(torch.tensor(order))
            ids = self._prompts.new_tensor([tokens[-1:] for _, tokens in rows])
            self._seen = torch.nn.functional.pad(self._seen, (0, 1), value=1)[order]
            places = list(range(len(rows)))
        positions = (self._seen.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": self._seen, "position_ids": positions}
        outputs = model(**inputs, cache=self._cache, use_cache=True, **more)
        self._cache, self._places = outputs.cache, dict(zip(rows, places, strict=True))
        found: Tensor = outputs[wanted][places, -1]
        return found
