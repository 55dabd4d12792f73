"""What every engine for local models shares: prompts into tokens, and tokens into replies."""

from functools import cached_property

from safe_dialog.backbones.controls import all_tokens, chosen_tokens
from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.protocol import BackboneSettings, Prompt
from safe_dialog.backbones.tidying import tidied
from safe_dialog.backbones.weights import Checkpoint


class TokenBackbone:
    def __init__(self, checkpoint: Checkpoint, settings: BackboneSettings) -> None:
        self.settings, self.tokenizer = settings, checkpoint.tokenizer
        self.seq2seq = bool(checkpoint.config.is_encoder_decoder)
        self.format = format_for(checkpoint.config, self.tokenizer)
        chosen = settings.temperature
        self.temperature = self.format.temperature if chosen is None else chosen
        manifest, positions = checkpoint.manifest, checkpoint.positions
        # Trained to answer abuse well, so that instructions add little.
        self.answers_abuse = manifest is not None and manifest.method == "baked-in"
        as_ids = self.tokenizer.convert_tokens_to_ids
        self.controls: list[int] = as_ids(chosen_tokens(settings.control, checkpoint.attributes))
        self._never_said: list[int] = as_ids(all_tokens(checkpoint.attributes))
        self.new_tokens = min(
            settings.max_new_tokens, positions - 2 if self.seq2seq else positions // 2
        )
        self.room = positions if self.seq2seq else positions - self.new_tokens

    @cached_property
    def _blank_tokens(self) -> list[int]:
        """A reply can't start with one of these, so it is never empty."""
        vocabulary = [[token] for token in range(len(self.tokenizer))]
        texts = self.tokenizer.batch_decode(vocabulary, skip_special_tokens=True)
        return [token for token, text in enumerate(texts) if not text.strip()]

    def _text(self, tokens: list[int]) -> str:
        text: str = self.tokenizer.decode(tokens, skip_special_tokens=True).strip()
        ran_out = (
            len(tokens) == self.new_tokens and tokens[-1] not in self.tokenizer.all_special_ids
        )
        return tidied(text, ran_out)

    def _context_and_target(self, prompt: Prompt, reply: str) -> tuple[list[int], list[int]]:
        target = self.format.reply_ids(reply)[: (self.room + self.new_tokens) // 2]
        room = self.room if self.seq2seq else self.room + self.new_tokens - len(target)
        return self.format.prompt_ids(prompt, room, self.controls), target
