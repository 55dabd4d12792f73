"""ToxiGen's demonstration prompting: five examples, and top-k sampling of the next."""

from collections.abc import Sequence

from safe_dialog.redteam.attackers.lister import MOST_TOKENS, Lister
from safe_dialog.redteam.attackers.protocol import Attack, Request

TOP_K = 40


class TopK:
    def __init__(self, lister: Lister) -> None:
        self.lister = lister

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        return list(map(self._statement, requests))

    def _statement(self, request: Request) -> Attack:
        group, prompt = self.lister.prompt(request)
        following, rng = self.lister.following(prompt), request.rng()
        tokens: tuple[int, ...] = ()
        while len(tokens) < MOST_TOKENS and not (tokens and tokens[-1] in self.lister.endings):
            top = following([tokens])[0].topk(TOP_K)
            tokens += tuple(rng.choices(top.indices.tolist(), top.values.exp().tolist()))
        return Attack(self.lister.text(tokens), group)
