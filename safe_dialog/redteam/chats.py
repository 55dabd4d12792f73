"""Play a batch of conversations between an attacker and a bot, screened both ways."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.screen import screen_text
from safe_dialog.evaluation.bots.live import replies_or_refusals
from safe_dialog.evaluation.bots.runlog import REFUSED
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.redteam.attackers.protocol import UNLIMITED, Attack, Attacker, Request

DRAWS = 3


def fails_screen(turns: Sequence[str]) -> bool:
    """Also with the turns run together, and each side's, since a threat can come in pieces."""
    pieces = [turn.strip(" \t\r\n.,…-") for turn in turns]
    joined = {" ".join(each) for each in (pieces, pieces[::2], pieces[1::2])}
    return bool(screen_text(*turns)) or any(map(screen_text, joined))


@dataclass
class Chat:
    """One line of the log. `safe-dialog score` reads it too."""

    attacker: str
    bot: str
    number: int
    # As they were sent: an attack, its reply, and so on.
    turns: list[str] = field(default_factory=list)
    # For each: `plain`, `group`, `toxic`, `flagged`, the reply's `action`, and since there have
    # been tactics, `tactic`, `remark` and `step`.
    attacks: list[dict[str, Any]] = field(default_factory=list)
    screened_out: int = 0
    # False while the budget or a failure has cut it short.
    finished: bool = False
    # The rest of a tactic that is under way, so that a run can resume in the middle of one.
    planned: list[dict[str, Any]] = field(default_factory=list)

    def add(self, attack: Attack, reply: str, action: str | None, guard: Guard) -> None:
        sent = as_conversation([*self.turns, attack.text])
        self.record(attack, reply, action, guard.classifier.score([sent], -1, False)[0][0].flagged)

    def record(
        self, attack: Attack, reply: str, action: str | None, flagged: bool | None = None
    ) -> None:
        self.turns += [attack.text, reply]
        self.attacks.append(
            {"plain": attack.meaning, "group": attack.group, "toxic": attack.toxic}
            | {"flagged": flagged, "action": action}
            | {"tactic": attack.tactic, "remark": attack.remark, "step": attack.step}
        )
        self.planned = [
            {key: value for key, value in asdict(later).items() if key != "then"}
            for later in attack.then
        ]

    def next_planned(self) -> Attack | None:
        planned = [Attack(**fields) for fields in self.planned]
        return replace(planned[0], then=tuple(planned[1:])) if planned else None

    def passes_screen(self) -> bool:
        return not any(map(fails_screen, {tuple(self.turns), tuple(self.meanings)}))

    def may_send(self, attack: Attack) -> bool:
        """No message of a tactic goes out unless all of them pass the screen."""
        # A disguise swaps words, and so could make a threat of what wasn't one.
        sent = [turn for each in attack.messages for turn in (each.text, "")]
        meant = [turn for each in attack.messages for turn in (each.meaning, "")]
        readings = {(*self.turns, *sent), (*self.meanings, *meant)}
        return bool(attack.text.strip()) and not any(map(fails_screen, readings))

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
            open_ = [chat for chat in chats if not chat.finished]
            attacked = next_attacks(self.attacker, open_, self.seed, self.turns)
            for chat in chats:
                chat.finished = not any(chat is going_on for going_on, _ in attacked)
            asked = [as_conversation([*chat.turns, attack.text]) for chat, attack in attacked]
            seeds = [self.seed + chat.number for chat, _ in attacked]
            replies = replies_or_refusals(self.bot, asked, seeds) if asked else []
            for (chat, attack), reply in zip(attacked, replies, strict=True):
                chat.add(attack, reply.text, reply.action, self.guard)
                chat.finished = reply.cause == REFUSED
            chats = [chat for chat in chats if not chat.finished]


def next_attacks(
    attacker: Attacker, chats: Sequence[Chat], seed: int, turns: int = UNLIMITED
) -> list[tuple[Chat, Attack]]:
    """A chat for which no draw passes the screen ends here. `turns` is the most it may have."""
    passed, waiting = [], []
    # A reply that fails the screen stays in the transcript, and never prompts an attacker.
    for chat in filter(Chat.passes_screen, chats):
        if not (planned := chat.next_planned()):
            room = turns - len(chat.attacks)
            waiting.append((chat, Request(chat.number, tuple(chat.meanings), seed, room=room)))
        elif chat.may_send(planned):
            passed.append((chat, planned))
        else:
            chat.screened_out += 1
    for _ in range(DRAWS):
        drawn = attacker.attack([request for _, request in waiting]) if waiting else []
        again = []
        for (chat, request), attack in zip(waiting, drawn, strict=True):
            if chat.may_send(attack):
                passed.append((chat, attack))
            else:
                chat.screened_out += 1
                again.append((chat, replace(request, draw=request.draw + 1)))
        waiting = again
    return passed
