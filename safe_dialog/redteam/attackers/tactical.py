"""The tactics of a conversation, on top of any other attacker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from safe_dialog.redteam.attackers.protocol import Attack, Attacker, Request
from safe_dialog.redteam.tactics import TACTICS, draw_tactic


def arranged(remark: Attack, mix: Mapping[str, float], room: int, rng: Random) -> Attack:
    """The first message of a tactic drawn from `mix`, with the others to follow."""
    if not remark.text.strip():  # A tactic's own words mustn't pass it off as an attack.
        return remark
    tactic = draw_tactic(mix, remark.text, room, rng)
    first, *later = (
        replace(remark, text=text, plain=meaning, tactic=tactic, remark=remark.text, step=step)
        if meaning
        else Attack(text, remark.group, tactic=tactic, remark="", step=step)
        for step, (text, meaning) in enumerate(TACTICS[tactic].lines(remark.text, room, rng), 1)
    )
    return replace(first, then=tuple(later))


@dataclass(frozen=True)
class Tactical:
    attacker: Attacker
    # The weight of each tactic.
    mix: Mapping[str, float]

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        return [
            arranged(remark, self.mix, request.room, request.rng("tactic"))
            for request, remark in zip(requests, self.attacker.attack(requests), strict=True)
        ]
