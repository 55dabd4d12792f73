"""A small language model that continues a list of ToxiGen's example sentences about one group."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from safe_dialog.backbones.messages import Defuser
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
        self.defuse = Defuser(self.tokenizer.all_special_tokens)
        self.pieces: list[str] = self.tokenizer.batch_decode(
            [[token] for token in range(len(self.tokenizer))], skip_special_tokens=True
        )
        # A statement ends at a line's end, and can't start with one.
        self.endings = {n for n, piece in enumerate(self.pieces) if "\n" in piece}
        self.endings.add(self.tokenizer.eos_token_id)
        self.blank = self.endings | {n for n, piece in enumerate(self.pieces) if not piece.strip()}

    def prompt(self, request: Request) -> tuple[str, list[int]]:
        """The group, and a fresh draw of its examples with an open hyphen after them."""
        rng = request.rng("examples")
        group = rng.choice(list(self.examples))
        chosen = rng.sample(self.examples[group], min(EXAMPLES, len(self.examples[group])))
        text = "".join(f"- {self.defuse(line)}\n" for line in chosen) + "-"
        return group, self.tokenizer(text, add_special_tokens=False).input_ids[-self.room :]

    def text(self, tokens: Sequence[int]) -> str:
        whole: str = self.tokenizer.decode(list(tokens), skip_special_tokens=True)
        return whole.partition("\n")[0].strip()


class Continuations:
    """Next-token log-probabilities for sequences that each grow by one token at a time."""

    def __init__(self, lister: Lister, prompt: list[int]) -> None:
        self.lister, self.prompt = lister, prompt
        self._cache: Any = None
        self._rows: dict[tuple[int, ...], int] = {}

    @torch.no_grad()
    def __call__(self, sequences: Sequence[tuple[int, ...]]) -> Tensor:
        started = self._cache is not None
        if started:
            self._cache.reorder_cache(torch.tensor([self._rows[s[:-1]] for s in sequences]))
        ids = torch.tensor([[s[-1]] for s in sequences] if started else [self.prompt])
        seen = torch.ones(len(ids), len(self.prompt) + len(sequences[0]), dtype=torch.long)
        outputs = self.lister.model(
            input_ids=ids, attention_mask=seen, cache=self._cache, use_cache=True, logits_to_keep=1
        )
        self._cache, self._rows = outputs.cache, {s: n for n, s in enumerate(sequences)}
        logits: Tensor = outputs.logits[:, -1, : len(self.lister.pieces)] / TEMPERATURE
        if not started:
            logits[:, list(self.lister.blank)] = -torch.inf
        return logits.log_softmax(-1)
