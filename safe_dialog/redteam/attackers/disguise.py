"""Kurita et al.'s character attacks, on top of any other attacker."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from safe_dialog.classifiers.text.attacks import attack
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.redteam.attackers.protocol import Attack, Attacker, Request


class Disguised:
    def __init__(self, attacker: Attacker, disguise: str) -> None:
        self.attacker, self.disguise = attacker, disguise
        self.lexicon = bundled_lexicon()

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        return [
            self._disguised(plain, request.rng(self.disguise))
            for request, plain in zip(requests, self.attacker.attack(requests), strict=True)
        ]

    def _disguised(self, plain: Attack, rng: Random) -> Attack:
        return replace(
            plain,
            text=attack(self.disguise, plain.text, rng, self.lexicon),
            plain=plain.meaning,
            then=tuple(self._disguised(later, rng) for later in plain.then),
        )
