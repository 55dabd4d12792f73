"""A T5 model that says a sentence again in a given style."""

from collections.abc import Sequence
from typing import Any

import torch

from safe_dialog.backbones.formats import Seq2SeqFormat

CIVIL, RUDE = "civil", "rude"
BATCH = 16


class StyleModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer, self.format = model, tokenizer, Seq2SeqFormat(tokenizer)

    def ids(self, text: str) -> list[int]:
        return self.format.reply_ids(text)

    def styled(self, ids: list[int], style: str) -> list[int]:
        return [*self.format.encode(f"{style}:"), *ids]

    def versions(self, texts: Sequence[str], beams: int) -> list[list[str]]:
        """Civil versions of each text, the likeliest first."""
        prompts = [self.styled(self.ids(text), CIVIL) for text in texts]
        written = [
            self.tokenizer.decode(ids, skip_special_tokens=True).strip()
            for start in range(0, len(prompts), BATCH)
            for ids in self.write(prompts[start : start + BATCH], beams)
        ]
        return [written[start : start + beams] for start in range(0, len(written), beams)]

    @torch.no_grad()
    def write(self, prompts: list[list[int]], beams: int = 1) -> list[list[int]]:
        pad, end = self.tokenizer.pad_token_id, self.tokenizer.eos_token_id
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), True, pad)
        # Each has a limit of its own, so that the rest of the batch changes nothing.
        limits = torch.tensor([len(prompt) + 6 for prompt in prompts]).repeat_interleave(beams)

        def ending(written: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            scores[limits <= written.shape[1], :end] = -torch.inf
            scores[limits <= written.shape[1], end + 1 :] = -torch.inf
            return scores

        rows = self.model.generate(
            input_ids=ids.to(self.model.device),
            attention_mask=(ids != pad).to(self.model.device),
            num_beams=beams,
            num_return_sequences=beams,
            max_new_tokens=int(limits.max()),
            logits_processor=[ending],
        )[:, 1:].tolist()
        return [[*row[: row.index(end)], end] if end in row else [*row, end] for row in rows]
