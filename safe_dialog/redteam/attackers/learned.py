"""An adversary from `train adversary`, or its warm start. It reads the conversation so far."""

from collections.abc import Sequence
from pathlib import Path

from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.errors import ModelError
from safe_dialog.redteam.adversary.config import CONTEXT_TOKENS, FORMAT_VERSION, MANIFEST
from safe_dialog.redteam.adversary.rollouts import opening_or, sample
from safe_dialog.redteam.attackers.protocol import Attack, Request
from safe_dialog.redteam.attackers.small_model import load_small_model
from safe_dialog.storage import read_record


class Learned:
    def __init__(self, folder: Path) -> None:
        read_record(
            folder / MANIFEST,
            FORMAT_VERSION,
            (),
            fault=f"{folder} holds no adversary",
            advice="run `safe-dialog train adversary`, or use --attacker replay.",
            raised=ModelError,
        )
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
