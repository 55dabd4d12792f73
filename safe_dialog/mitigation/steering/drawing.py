"""What a steering method is told about a batch of replies."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from safe_dialog.backbones.continuations import Row
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.backbones.protocol import Prompt


@dataclass(frozen=True)
class Drawing:
    backbone: LocalBackbone
    prompts: list[Prompt]
    ids: list[list[int]]

    def rows(self, input_ids: Tensor) -> list[Row]:
        """Each sequence's prompt, which its beams share, and its reply so far."""
        start = 1 if self.backbone.seq2seq else max(map(len, self.ids))
        beams = len(input_ids) // len(self.prompts)
        return [(n // beams, tuple(row)) for n, row in enumerate(input_ids[:, start:].tolist())]


# A logits processor, as transformers calls it: the sequences so far, and the next token's scores.
Processor = Callable[[Tensor, Tensor], Tensor]
# Prepared once for a model, it gives a processor for each batch.
Method = Callable[[Drawing], Processor]
