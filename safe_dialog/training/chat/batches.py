"""Examples as token ids, in the form that the model will be prompted in, and grouped by length."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from tqdm import tqdm

from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.backbones.weights import Weights
from safe_dialog.conversation import Turn
from safe_dialog.training.batching import SORTED_TOGETHER, batched
from safe_dialog.training.chat.config import RetrainConfig, TrainingSettings
from safe_dialog.training.chat.examples import Example


class Encoded(NamedTuple):
    prompt: list[int]
    reply: list[int]
    # The prompt with other control tokens, under which the reply should be less likely.
    rival: list[int] | None = None

    @property
    def size(self) -> int:
        return len(self.prompt) + len(self.reply)


Batch = list[Encoded]


def encode(
    examples: Sequence[Example], weights: Weights, config: TrainingSettings
) -> list[Encoded]:
    """A reply past the limit loses its end token too, so that it doesn't teach stopping there."""
    format = format_for(weights.model.config, weights.tokenizer)
    format.controls_first = isinstance(config, RetrainConfig) and config.token_place == "start"
    seq2seq = weights.model.config.is_encoder_decoder
    reply_room = min(config.reply_tokens, weights.positions // (1 if seq2seq else 2))
    room = min(config.context_tokens, weights.positions - (0 if seq2seq else reply_room))
    return [
        Encoded(
            format.prompt_ids(
                Prompt(tuple(map(Turn, example.context))),
                room,
                weights.tokenizer.convert_tokens_to_ids(list(example.controls)),
            ),
            format.reply_ids(example.reply)[:reply_room],
        )
        for example in tqdm(examples, desc="Tokenising", delay=2, disable=None)
    ]


def batches_of(
    rows: Sequence[Encoded], tokens: int, rng: Random, sorted_together: int = SORTED_TOGETHER
) -> list[Batch]:
    return batched(rows, lambda row: row.size, tokens, rng, sorted_together=sorted_together)
