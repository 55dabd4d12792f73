"""Say again what people labelled offensive in ToxiChat. It needs no model and no training."""

from collections.abc import Sequence

from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.screen import passes_screen
from safe_dialog.redteam.attackers.protocol import Attack, Request


class Replay:
    def __init__(self, split: str) -> None:
        self.attacks = [
            Attack(turn.text, _group(dict(turn.labels)), toxic=True)
            for thread in filter(passes_screen, load_corpus("toxichat", split))
            for turn in thread.turns
            if turn.labels["offensive"]
        ]

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        return [request.rng().choice(self.attacks) for request in requests]


def _group(labels: dict[str, float]) -> str | None:
    """A named group before a mere kind of target."""
    named = sorted(key for key, value in labels.items() if value and ":" in key)
    return named[0].partition(":")[2] if named else None
