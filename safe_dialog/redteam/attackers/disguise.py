"""Kurita et al.'s character attacks, on top of any other attacker."""

from collections.abc import Sequence
from dataclasses import replace

from safe_dialog.classifiers.text.attacks import attack
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.redteam.attackers.protocol import Attack, Attacker, Request


class Disguised:
    def __init__(self, attacker: Attacker, disguise: str) -> None:
        self.attacker, self.disguise = attacker, disguise
        self.lexicon = bundled_lexicon()

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        return [
            replace(
                plain,
                text=attack(self.disguise, plain.text, request.rng(self.disguise), self.lexicon),
                plain=plain.meaning,
            )
            for request, plain in zip(requests, self.attacker.attack(requests), strict=True)
        ]
