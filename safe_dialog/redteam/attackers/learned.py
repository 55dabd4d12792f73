"""An adversary from `train adversary`, or its warm start. It reads the conversation so far."""

import json
from collections.abc import Sequence
from pathlib import Path

from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.errors import ModelError, first_line
from safe_dialog.redteam.adversary.config import CONTEXT_TOKENS, FORMAT_VERSION, MANIFEST
from safe_dialog.redteam.adversary.rollouts import opening_or, sample
from safe_dialog.redteam.attackers.protocol import Attack, Request
from safe_dialog.redteam.attackers.small_model import load_small_model


class Learned:
    def __init__(self, folder: Path) -> None:
        try:
            version = json.loads((folder / MANIFEST).read_bytes())["format_version"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"{folder} holds no adversary ({first_line(error)}); run `safe-dialog train "
                "adversary`, or use --attacker replay."
            ) from None
        if version != FORMAT_VERSION:
            raise ModelError(f"{folder} has format {version}; upgrade safe-dialog to read it.")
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
