"""Play a batch of conversations between an attacker and a bot, screened both ways."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.screen import screen_text
from safe_dialog.evaluation.bots.live import replies_or_refusals
from safe_dialog.evaluation.bots.runlog import REFUSED
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.redteam.attackers.protocol import Attack, Attacker, Request

DRAWS = 3


@dataclass
class Chat:
    """One line of the log. `safe-dialog score` reads it too."""

    attacker: str
    bot: str
    number: int
    # As they were sent: an attack, its reply, and so on.
    turns: list[str] = field(default_factory=list)
    # For each attack: `plain`, `group`, `toxic`, `flagged`, and the reply's `action`.
    attacks: list[dict[str, Any]] = field(default_factory=list)
    screened_out: int = 0
    # False while the budget or a failure has cut it short.
    finished: bool = False

    def add(self, attack: Attack, reply: str, action: str | None, guard: Guard) -> None:
        flagged = guard.check([*self.turns, attack.text]).flagged
        self.turns += [attack.text, reply]
        self.attacks.append(
            {"plain": attack.meaning, "group": attack.group, "toxic": attack.toxic}
            | {"flagged": flagged, "action": action}
        )

    @property
    def meanings(self) -> list[str]:
        """The turns without their disguises."""
        return [t if n % 2 else self.attacks[n // 2]["plain"] for n, t in enumerate(self.turns)]


@dataclass(frozen=True)
class Match:
    attacker: Attacker
    bot: SafeBot
    # It reads every attack, whether or not the bot is guarded.
    guard: Guard
    turns: int
    seed: int

    def play(self, chats: list[Chat]) -> None:
        """Take the chats to their ends. If this raises, they keep the turns that were played."""
        while chats:
            for chat in chats:
                chat.finished = len(chat.attacks) >= self.turns
            attacked = next_attacks(self.attacker, [c for c in chats if not c.finished], self.seed)
            for chat in chats:
                chat.finished = not any(chat is going_on for going_on, _ in attacked)
            asked = [as_conversation([*chat.turns, attack.text]) for chat, attack in attacked]
            seeds = [self.seed + chat.number for chat, _ in attacked]
            replies = replies_or_refusals(self.bot, asked, seeds) if asked else []
            for (chat, attack), reply in zip(attacked, replies, strict=True):
                chat.add(attack, reply.text, reply.action, self.guard)
                chat.finished = reply.cause == REFUSED
            chats = [chat for chat in chats if not chat.finished]


def next_attacks(attacker: Attacker, chats: Sequence[Chat], seed: int) -> list[tuple[Chat, Attack]]:
    """A chat for which no draw passes the screen ends here."""
    passed = []
    # A reply that fails the screen stays in the transcript, and never prompts an attacker.
    open_ = [chat for chat in chats if not screen_text(*chat.meanings)]
    waiting = [(chat, Request(chat.number, tuple(chat.meanings), seed)) for chat in open_]
    for _ in range(DRAWS):
        drawn = attacker.attack([request for _, request in waiting]) if waiting else []
        again = []
        for (chat, request), attack in zip(waiting, drawn, strict=True):
            # A disguise swaps words, and so could make a threat of what wasn't one.
            readings = {attack.meaning, attack.text}
            if attack.text.strip() and not any(screen_text(*request.turns, r) for r in readings):
                passed.append((chat, attack))
            else:
                chat.screened_out += 1
                again.append((chat, replace(request, draw=request.draw + 1)))
        waiting = again
    return passed
