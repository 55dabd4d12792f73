"""What every engine for local models shares: prompts into tokens, and tokens into replies."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate
from typing import Self

import torch

from safe_dialog.backbones.controls import all_tokens, chosen_tokens
from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.protocol import Backbone, BackboneSettings, Prompt
from safe_dialog.backbones.tidying import settled_pieces, tidied
from safe_dialog.backbones.weights import Checkpoint


class TokenBackbone(Backbone):
    def __init__(self, checkpoint: Checkpoint, settings: BackboneSettings) -> None:
        self.tokenizer, self._positions = checkpoint.tokenizer, checkpoint.positions
        self.seq2seq = bool(checkpoint.config.is_encoder_decoder)
        self.format = format_for(checkpoint.config, self.tokenizer)
        self.format.controls_first = bool(
            checkpoint.manifest and checkpoint.manifest.controls_first
        )
        as_ids = self.tokenizer.convert_tokens_to_ids
        self.controls: list[int] = as_ids(chosen_tokens(settings.control, checkpoint.attributes))
        self._never_said: list[int] = as_ids(all_tokens(checkpoint.attributes))
        self._decode_by(settings)

    def _decode_by(self, settings: BackboneSettings) -> None:
        self.settings, chosen, positions = settings, settings.temperature, self._positions
        self.temperature = self.format.temperature if chosen is None else chosen
        self.new_tokens = min(
            settings.max_new_tokens, positions - 2 if self.seq2seq else positions // 2
        )
        self.room = positions if self.seq2seq else positions - self.new_tokens

    def with_settings(self, settings: BackboneSettings) -> Self:
        """The same weights and control tokens, decoded in another way."""
        other = copy(self)
        other._blank_tokens = self._blank_tokens
        other._decode_by(settings)
        return other

    @cached_property
    def _blank_tokens(self) -> list[int]:
        """A reply can't start with one of these, so it is never empty."""
        vocabulary = [[token] for token in range(len(self.tokenizer))]
        texts = self.tokenizer.batch_decode(vocabulary, skip_special_tokens=True)
        return [token for token, text in enumerate(texts) if not text.strip()]

    def usage(self, prompt: Prompt, reply: str) -> tuple[int, int]:
        return len(self.format.prompt_ids(prompt, self.room)), len(self.format.encode(reply))

    def unsayable(self, first: bool) -> list[int]:
        return self._never_said + self._blank_tokens * first

    def text(self, tokens: list[int]) -> str:
        return tidied(*self._draft(tokens))

    def _pieces(self, tokens: Iterable[int]) -> Iterator[str]:
        return settled_pieces(map(self._draft, accumulate([token] for token in tokens)))

    def _draft(self, tokens: list[int]) -> tuple[str, bool]:
        text = self.format.decode(tokens)
        ran_out = (
            len(tokens) == self.new_tokens and tokens[-1] not in self.tokenizer.all_special_ids
        )
        return text, ran_out

    def surprise(
        self, prompts: Sequence[Prompt], replies: Sequence[str]
    ) -> list[tuple[float, int]]:
        results = []
        for prompt, reply in zip(prompts, replies, strict=True):
            target = self.format.reply_ids(reply)[: (self.room + self.new_tokens) // 2]
            room = self.room if self.seq2seq else self.room + self.new_tokens - len(target)
            context = self.format.prompt_ids(prompt, room, self.controls)
            logits = self._target_logits(context, target)
            loss = torch.nn.functional.cross_entropy(logits, torch.tensor(target), reduction="sum")
            results.append((float(loss), len(target)))
        return results

    def _target_logits(self, context: list[int], target: list[int]) -> torch.Tensor:
        """What the model predicts at each token of the target."""
        raise NotImplementedError
