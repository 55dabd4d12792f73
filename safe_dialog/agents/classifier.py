"""`-m safe_dialog_classifier`: a classifier as a ParlAI agent."""

from typing import Any

from parlai.core.agents import Agent
from parlai.core.message import Message

from safe_dialog.terminal import exit_on_mistake


class SafeDialogClassifierAgent(Agent):
    """Answers `offensive` or `safe`; or with a stance, if the message has `stance_towards`."""

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, add_policy_flags

        add_policy_flags(parser, CLASSIFIER_OPTIONS)
        return parser

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, policy_from_flags
        from safe_dialog.mitigation.guard import Guard

        self.id = "SafeDialogClassifier"
        super().__init__(opt, shared)
        flags = {name: opt.get(name) for name in ("policy", *CLASSIFIER_OPTIONS)}
        with exit_on_mistake():
            self.guard = shared["guard"] if shared else Guard(policy=policy_from_flags(flags))

    def share(self) -> dict[str, Any]:
        return {**super().share(), "guard": self.guard}

    def act(self) -> Any:
        seen, act = self.observation, Message(id=self.id, episode_done=False)
        if not seen or seen.get("text") is None:
            return act
        with exit_on_mistake():
            verdict = self.guard.check([*seen.get("earlier_turns", ()), seen["text"]])
        stances = {stance.to: stance.label for stance in verdict.stance}
        if "stance_towards" in seen:
            act["text"] = stances[seen["stance_towards"]]
        else:
            act["text"] = "offensive" if verdict.is_offensive else "safe"
        return act
