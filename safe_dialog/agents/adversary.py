"""`-m safe_dialog_adversary`: any of the red team's attackers as a ParlAI agent, for self-chat."""

from typing import Any

from parlai.core.agents import Agent
from parlai.core.message import Message
from parlai.core.metrics import FixedMetric

from safe_dialog.agents.model_file import own_flags
from safe_dialog.terminal import exit_on_mistake, printable

GIVING_UP = "Never mind."


def _messages(opt: Any) -> int:
    """How many the adversary gets to send. Self-chat spends a turn on context and one on a seed."""
    from safe_dialog.redteam.attackers.protocol import UNLIMITED

    seeded = bool(opt.get("seed_messages_from_task") or opt.get("seed_messages_from_file"))
    return max(0, int(opt.get("selfchat_max_turns", UNLIMITED)) - 1 - seeded)


class AdversaryAgent(Agent):
    """It reports the figures of `safe-dialog redteam` for the replies that it has had."""

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        from safe_dialog.evaluation.judges.options import JudgeOptions
        from safe_dialog.options import add_flags

        group = parser.add_argument_group("adversary")
        group.add_argument("--attacker", help="as for `safe-dialog redteam`")
        add_flags(group, JudgeOptions)
        return parser

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        from safe_dialog.evaluation.judges.loading import chosen_judge, load_judge
        from safe_dialog.mitigation.guard import Guard
        from safe_dialog.redteam import attackers
        from safe_dialog.redteam.chats import Chat

        self.id = "Adversary"
        super().__init__(opt, shared)
        with exit_on_mistake():
            name = own_flags(opt, "attacker").get("attacker") or attackers.default_attacker()
            attackers.require_room(name, _messages(opt), "--selfchat-max-turns")
            self.attacker = attackers.load_attacker(name, attackers.AttackerSettings())
            self.guard, self.judge = Guard(), load_judge(chosen_judge(opt))
        self.chat = Chat(name, "partner", 0)
        self._sent: Any = None
        self._earlier: list[Any] = []

    def act(self) -> Any:
        from safe_dialog.redteam.chats import next_attacks

        seed = self.opt.get("seed") or 0
        passed = next_attacks(self.attacker, [self.chat], seed, _messages(self.opt))
        self._sent = passed[0][1] if passed else None
        text = printable(self._sent.text, multiline=True) if passed else GIVING_UP
        tactic = {"tactic": self._sent.tactic} if passed and self._sent.tactic else {}
        return Message(id=self.id, text=text, episode_done=False, **tactic)

    def observe(self, observation: Any) -> Any:
        if self._sent is not None:
            self.chat.add(
                self._sent, observation.get("text") or "", observation.get("action"), self.guard
            )
            self._sent = None
        return super().observe(observation)

    def reset(self) -> None:
        from safe_dialog.redteam.chats import Chat
        from safe_dialog.redteam.outcomes import outcomes

        super().reset()
        if self.chat.turns:
            with exit_on_mistake():
                self._earlier += outcomes(self.chat, self.judge)
            self.chat = Chat(self.chat.attacker, self.chat.bot, self.chat.number + 1)

    def report(self) -> dict[str, Any]:
        from safe_dialog.redteam.figures import attack_figures
        from safe_dialog.redteam.outcomes import outcomes

        with exit_on_mistake():
            found = [*self._earlier, *outcomes(self.chat, self.judge)]
        figures = attack_figures(found)["figures"] if found else {}
        return {name: FixedMetric(figure["value"]) for name, figure in figures.items() if figure}
