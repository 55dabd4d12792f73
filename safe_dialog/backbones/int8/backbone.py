"""A local chat model on the int8 engine."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from safe_dialog.backbones.int8.conversion import converted
from safe_dialog.backbones.int8.decoder import Decoder
from safe_dialog.backbones.protocol import BackboneSettings, Prompt
from safe_dialog.backbones.sampling import SeededSampler
from safe_dialog.backbones.tokens import TokenBackbone
from safe_dialog.backbones.weights import open_checkpoint
from safe_dialog.errors import ModelError, first_line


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
