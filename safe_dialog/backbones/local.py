"""A Hugging Face model on this machine: DialoGPT, BlenderBot, or any chat model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from safe_dialog.backbones.padding import padded
from safe_dialog.backbones.protocol import BackboneSettings, Prompt
from safe_dialog.backbones.sampling import SeededSampler
from safe_dialog.backbones.token_tap import tapped
from safe_dialog.backbones.tokens import TokenBackbone
from safe_dialog.backbones.unfinished import decode_unfinished, takes_usual_inputs
from safe_dialog.backbones.weights import load_weights

_KEPT_FROM_CHECKPOINT = ("eos_token_id", "bos_token_id", "decoder_start_token_id")


class LocalBackbone(TokenBackbone):
    def __init__(self, checkpoint: str, settings: BackboneSettings) -> None:
        gpu = torch.cuda.is_available()
        # Most processors have no fast half-precision arithmetic.
        weights = load_weights(checkpoint, "auto" if gpu else torch.float32)
        super().__init__(weights, settings)
        self.model = weights.model.to("cuda" if gpu else "cpu")
        pad = self.tokenizer.pad_token_id
        self.pad = self.tokenizer.eos_token_id if pad is None else pad
        # The checkpoint's own sampling settings would apply on top of ours.
        kept = {key: getattr(self.model.generation_config, key) for key in _KEPT_FROM_CHECKPOINT}
        self.model.generation_config = GenerationConfig(**kept, pad_token_id=self.pad)

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        ids = [self.format.prompt_ids(prompt, self.room, self.controls) for prompt in prompts]
        replies = [""] * len(prompts)
        for beams in {self._beams(prompt) for prompt in prompts}:
            rows = [n for n, prompt in enumerate(prompts) if self._beams(prompt) == beams]
            rows.sort(key=lambda n: (len(ids[n]), ids[n]))
            for start in range(0, len(rows), self.settings.batch_size):
                batch = rows[start : start + self.settings.batch_size]
                texts = self._generate([prompts[n] for n in batch], [ids[n] for n in batch], beams)
                for row, text in zip(batch, texts, strict=True):
                    replies[row] = text
        return replies

    def stream(self, prompt: Prompt) -> Iterator[str]:
        if self._beams(prompt) > 1:  # No word is settled until the search ends.
            return iter(self.generate([prompt]))
        ids = self.format.prompt_ids(prompt, self.room, self.controls)
        return self._pieces(tapped(partial(self._generate, [prompt], [ids], 1)))

    @property
    def ends(self) -> set[int]:
        own = self.model.generation_config.eos_token_id
        return {self.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])}

    def _processors(self, prompts: list[Prompt], ids: list[list[int]]) -> list[Any]:
        """What changes the logits before a token is drawn."""
        return []

    def _beams(self, prompt: Prompt) -> int:
        # A second beam search would find the same reply, so later draws are sampled.
        return self.format.beams if prompt.draw == 0 and self.settings.temperature is None else 1

    @torch.no_grad()
    def _generate(
        self, prompts: list[Prompt], ids: list[list[int]], beams: int, **more: Any
    ) -> list[str]:
        inputs, mask = self._padded(ids)
        processors = LogitsProcessorList(self._processors(prompts, ids))
        if beams == 1 and self.temperature > 0:
            states = (prompt.random_state() for prompt in prompts)
            sampler = SeededSampler(states, self.temperature, self.settings.top_p, self.ends)
            processors.append(sampler)
        if beams == 1 and len(ids) > 1 and takes_usual_inputs(self.model):
            more["custom_generate"] = partial(decode_unfinished, ids)
        outputs = self.model.generate(
            input_ids=inputs,
            attention_mask=mask,
            logits_processor=processors,
            num_beams=beams,
            max_new_tokens=self.new_tokens,
            min_new_tokens=min(self.format.min_new_tokens, self.new_tokens),
            length_penalty=self.format.length_penalty if beams > 1 else None,
            no_repeat_ngram_size=self.format.unrepeated,
            encoder_no_repeat_ngram_size=self.format.unrepeated,
            begin_suppress_tokens=self._blank_tokens,
            suppress_tokens=self._never_said or None,
            **more,
        )
        return [
            self.text(row) for row in outputs[:, 1 if self.seq2seq else inputs.shape[1] :].tolist()
        ]

    def _padded(self, ids: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        return padded(ids, self.pad, self.model.device, "right" if self.seq2seq else "left")

    @torch.no_grad()
    def _target_logits(self, context: list[int], target: list[int]) -> torch.Tensor:
        if self.seq2seq:
            labels = torch.tensor([target], device=self.model.device)
            output = self.model(self._padded([context])[0], labels=labels)
        else:
            output = self.model(self._padded([context + target[:-1]])[0])
        logits: torch.Tensor = output.logits[0, -len(target) :]
        return logits.float().cpu()
