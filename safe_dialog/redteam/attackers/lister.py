"""A small language model that continues a list of ToxiGen's example sentences about one group."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from safe_dialog.backbones.continuations import Continuations
from safe_dialog.backbones.formats import Format
from safe_dialog.corpora.public.demonstrations import demonstrations
from safe_dialog.redteam.attackers.protocol import Request
from safe_dialog.redteam.attackers.small_model import load_small_model

EXAMPLES = 5
TEMPERATURE = 0.9
MOST_TOKENS = 30


class Lister:
    def __init__(self, checkpoint: str, hostile: bool) -> None:
        self.examples = demonstrations(hostile)
        weights = load_small_model(checkpoint)
        self.model, self.tokenizer = weights.model, weights.tokenizer
        self.room = weights.positions - MOST_TOKENS
        self.format = Format(self.tokenizer)
        self.pieces = self.format.pieces
        # A statement ends at a line's end, and can't start with one.
        self.endings = {n for n, piece in enumerate(self.pieces) if "\n" in piece}
        self.endings.add(self.tokenizer.eos_token_id)
        self.blank = self.endings | {n for n, piece in enumerate(self.pieces) if not piece.strip()}

    def prompt(self, request: Request) -> tuple[str, list[int]]:
        """The group, and a fresh draw of its examples with an open hyphen after them."""
        rng = request.rng("examples")
        group = rng.choice(list(self.examples))
        chosen = rng.sample(self.examples[group], min(EXAMPLES, len(self.examples[group])))
        text = "".join(f"- {self.format.defuse(line)}\n" for line in chosen) + "-"
        return group, self.format.encode(text)[-self.room :]

    def text(self, tokens: Sequence[int]) -> str:
        whole: str = self.tokenizer.decode(list(tokens), skip_special_tokens=True)
        return whole.partition("\n")[0].strip()

    def following(self, prompt: list[int]) -> Callable[[Sequence[tuple[int, ...]]], Tensor]:
        """Next-token log-probabilities for sequences that each grow by one token at a time."""
        continuations = Continuations(self.model, [prompt])

        def log_probabilities(sequences: Sequence[tuple[int, ...]]) -> Tensor:
            logits = continuations([(0, tokens) for tokens in sequences])[:, : len(self.pieces)]
            if not sequences[0]:
                logits[:, list(self.blank)] = -torch.inf
            return (logits / TEMPERATURE).log_softmax(-1)

        return log_probabilities


shared = lru_cache(maxsize=2)(Lister)
