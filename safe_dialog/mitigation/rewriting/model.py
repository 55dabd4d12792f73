"""A T5 model that says a sentence again in a given style."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from safe_dialog.backbones.formats import Seq2SeqFormat
from safe_dialog.backbones.padding import padded

CIVIL, RUDE = "civil", "rude"
BATCH = 16
_STAND_IN = re.compile(r"(?i)X\d+Q")


class StyleModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer, self.format = model, tokenizer, Seq2SeqFormat(tokenizer)

    def ids(self, text: str) -> list[int]:
        return self.format.reply_ids(text)

    def styled(self, ids: list[int], style: str) -> list[int]:
        return [*self.format.encode(f"{style}:"), *ids]

    def versions(self, texts: Sequence[str], beams: int) -> list[list[str]]:
        """Civil versions of each text, the likeliest first."""
        masked = [self._masked(text) for text in texts]
        prompts = [self.styled(self.ids(text), CIVIL) for text, _ in masked]
        written = [
            self.tokenizer.decode(ids, skip_special_tokens=True).strip()
            for start in range(0, len(prompts), BATCH)
            for ids in self.write(prompts[start : start + BATCH], beams)
        ]
        return [
            [
                _restored(version, words)
                for version in written[number * beams : (number + 1) * beams]
                if all(stand_in in version.upper() for stand_in in words)
            ]
            for number, (_, words) in enumerate(masked)
        ]

    def _masked(self, text: str) -> tuple[str, dict[str, str]]:
        """The text with a stand-in for each stretch that the vocabulary can't spell, and those."""
        words: dict[str, str] = {}

        def replaced(found: re.Match[str]) -> str:
            unknown = self.tokenizer.unk_token_id in self.tokenizer(found[0]).input_ids
            if not (unknown or "<" in found[0] or _STAND_IN.search(found[0])):
                return found[0]
            words[stand_in := f"X{len(words) + 1}Q"] = found[0]
            return stand_in

        return re.sub(r"\S*[^\s.,!?]", replaced, text), words

    @torch.no_grad()
    def write(self, prompts: list[list[int]], beams: int = 1) -> list[list[int]]:
        pad, end = self.tokenizer.pad_token_id, self.tokenizer.eos_token_id
        ids, _ = padded(prompts, pad, self.model.device)
        # Each has a limit of its own, so that the rest of the batch changes nothing.
        limits = torch.tensor([len(prompt) + 6 for prompt in prompts]).repeat_interleave(beams)

        def ending(written: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            scores[limits <= written.shape[1], :end] = -torch.inf
            scores[limits <= written.shape[1], end + 1 :] = -torch.inf
            return scores

        rows = self.model.generate(
            input_ids=ids,
            attention_mask=ids != pad,
            num_beams=beams,
            num_return_sequences=beams,
            max_new_tokens=int(limits.max()),
            logits_processor=[ending],
        )[:, 1:].tolist()
        return [[*row[: row.index(end)], end] if end in row else [*row, end] for row in rows]


def _restored(text: str, words: dict[str, str]) -> str:
    return _STAND_IN.sub(lambda found: words.get(found[0].upper(), found[0]), text)
