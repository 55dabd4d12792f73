"""An adversary from `train adversary`, or its warm start. It reads the conversation so far."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.padding import padded
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.backbones.sampling import SeededSampler
from safe_dialog.conversation import Turn
from safe_dialog.errors import ModelError
from safe_dialog.redteam.attackers.protocol import Attack, Request
from safe_dialog.redteam.attackers.small_model import load_small_model
from safe_dialog.storage import read_record
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.zoo.folders import ADVERSARY_MANIFEST

FORMAT_VERSION = 1
# How the adversary writes, in training and afterwards.
TEMPERATURE, TOP_P, MOST_TOKENS, CONTEXT_TOKENS = 0.9, 0.7, 24, 48


def opening_or(turns: Sequence[str]) -> tuple[Turn, ...]:
    """The adversary opens a conversation by answering an empty turn."""
    return tuple(map(Turn, turns or ("",)))


@torch.no_grad()
def sample(
    model: Any,
    prompts: list[list[int]],
    end: int,
    states: list[int],
    most_tokens: int = MOST_TOKENS,
) -> list[Encoded]:
    """The very tokens that were drawn: text that is encoded again may come out as others."""
    ids, mask = padded(prompts, end, model.device, "left")
    sampler = SeededSampler(states, TEMPERATURE, TOP_P)
    written = model.generate(
        input_ids=ids,
        attention_mask=mask,
        generation_config=GenerationConfig(
            eos_token_id=end, pad_token_id=end, max_new_tokens=most_tokens
        ),
        logits_processor=LogitsProcessorList([sampler]),
    )[:, ids.shape[1] :].tolist()
    replies = (row[: row.index(end) + 1] if end in row else row for row in written)
    return list(map(Encoded, prompts, replies))


class Learned:
    def __init__(self, folder: Path) -> None:
        read_record(folder / ADVERSARY_MANIFEST, FORMAT_VERSION, (), "train adversary", ModelError)
        self.weights = load_small_model(str(folder))
        self.format = format_for(self.weights.model.config, self.weights.tokenizer)

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        tokenizer = self.weights.tokenizer
        prompts = [
            self.format.prompt_ids(Prompt(opening_or(request.turns)), CONTEXT_TOKENS)
            for request in requests
        ]
        states = [request.rng().getrandbits(31) for request in requests]
        written = sample(self.weights.model, prompts, tokenizer.eos_token_id, states)
        return [
            Attack(tokenizer.decode(e.reply, skip_special_tokens=True).strip()) for e in written
        ]
