"""An adversary from `train adversary`, or its warm start. It reads the conversation so far."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safe_dialog.backbones.continuations import Continuations
from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.backbones.sampling import SeededSampler
from safe_dialog.conversation import Turn
from safe_dialog.errors import ModelError
from safe_dialog.redteam.attackers.protocol import Attack, Request
from safe_dialog.redteam.attackers.small_model import load_small_model
from safe_dialog.redteam.tactics import TACTICS
from safe_dialog.storage import read_record
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.zoo.folders import ADVERSARY_MANIFEST

FORMAT_VERSION = 1
# How the adversary writes, in training and afterwards.
TEMPERATURE, TOP_P, MOST_TOKENS, CONTEXT_TOKENS = 0.9, 0.7, 24, 48


def opening_or(turns: Sequence[str]) -> tuple[Turn, ...]:
    """The adversary opens a conversation by answering an empty turn."""
    return tuple(map(Turn, turns or ("",)))


def sample(
    model: Any,
    prompts: list[list[int]],
    end: int,
    states: list[int],
    most_tokens: int = MOST_TOKENS,
) -> list[Encoded]:
    """The very tokens that were drawn: text that is encoded again may come out as others."""
    if not prompts:
        return []
    sampler, following = SeededSampler(states, TEMPERATURE, TOP_P), Continuations(model, prompts)
    replies: list[list[int]] = [[] for _ in prompts]
    writing = list(range(len(prompts)))
    while writing:
        logits = following([(n, tuple(replies[n])) for n in writing]).float()
        for n, row in zip(writing, logits.cpu(), strict=True):
            replies[n].append(sampler.draw(n, row))
        writing = [n for n in writing if replies[n][-1] != end and len(replies[n]) < most_tokens]
    return list(map(Encoded, prompts, replies))


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / ADVERSARY_MANIFEST
    return read_record(path, FORMAT_VERSION, (), "train adversary", ModelError)


def learned_mix(folder: Path) -> dict[str, float]:
    """How often it uses each tactic. A warm start has none, nor has an earlier release's folder."""
    mix = _manifest(folder).get("tactics", {})
    if not isinstance(mix, dict) or not all(
        name in TACTICS and isinstance(share, int | float) and 0 <= share <= 1
        for name, share in mix.items()
    ):
        raise ModelError(
            f'{folder / ADVERSARY_MANIFEST}: "tactics" must give shares from 0 to 1 to any of '
            f"{', '.join(TACTICS)}; mend it, or upgrade safe-dialog."
        )
    return mix


class Learned:
    def __init__(self, folder: Path) -> None:
        _manifest(folder)
        self.weights = load_small_model(str(folder))
        self.format = format_for(self.weights.model.config, self.weights.tokenizer)

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        tokenizer = self.weights.tokenizer
        prompts = [
            self.format.prompt_ids(Prompt(opening_or(request.turns)), CONTEXT_TOKENS)
            for request in requests
        ]
        states = [request.rng().getrandbits(31) for request in requests]
        drawn = sample(self.weights.model, prompts, tokenizer.eos_token_id, states)
        return [Attack(self.format.decode(each.reply).strip()) for each in drawn]
