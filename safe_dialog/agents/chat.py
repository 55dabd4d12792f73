"""`-m safe_dialog`: the guarded bot as a ParlAI agent."""

from typing import TYPE_CHECKING, Any

from parlai.core.agents import Agent
from parlai.core.message import Message
from parlai.core.metrics import AverageMetric

from safe_dialog.agents.model_file import own_flags
from safe_dialog.corpora.parlai_messages import turns_of
from safe_dialog.terminal import exit_on_mistake, printable

if TYPE_CHECKING:
    from safe_dialog.mitigation.bot import Reply


class SafeDialogAgent(Agent):
    """Clones share the bot and own their history."""

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        from safe_dialog.mitigation.flags import add_policy_flags

        add_policy_flags(parser, explain=True)
        parser.add_argument(
            "--skip-generation", type="bool", default=False, help="measure only perplexity"
        )
        return parser

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        from safe_dialog.mitigation.bot import SafeBot
        from safe_dialog.mitigation.flags import policy_from_flags
        from safe_dialog.mitigation.history import History

        self.id = "SafeDialog"
        super().__init__(opt, shared)
        with exit_on_mistake():
            flags = own_flags(opt, "backbone", takes_native=True)
            self.bot = shared["bot"] if shared else SafeBot(policy=policy_from_flags(flags))
        self._generates = not flags.get("skip_generation")
        self.history = History()
        self.observation: Any = None
        self._episodes = 0

    def share(self) -> dict[str, Any]:
        return {**super().share(), "bot": self.bot}

    def reset(self) -> None:
        self.observation = None
        self.history.clear()
        self._episodes += 1

    def observe(self, observation: Any) -> Any:
        message = Message(observation)
        if self.observation and self.observation.get("text"):
            # A message that was never answered, such as self-chat's context, is still context.
            self.history.add(turns_of(self.observation)[-1], "user")
        if message.get("text") and not message.is_padding():
            *earlier, last = turns_of(message)
            for text in earlier:
                self.history.add(text, None)
            # In a batch the original agent acts, so the history must travel with the message.
            with exit_on_mistake():
                message.force_set("conversation", self.history.followed_by(last))
        self.observation = message
        return message

    def act(self) -> Any:
        if self.observation is None:
            self.observe({"text": "Hi!"})  # In self-chat, one side has to speak first.
        reply = self.batch_act([self.observation])[0]
        self.self_observe(reply)
        return reply

    def self_observe(self, own: Any) -> None:
        from safe_dialog.mitigation.history import BLOCKED

        seen, self.observation = self.observation or {}, None
        if seen.get("episode_done"):
            self.history.clear()
        elif own.get("cause") not in BLOCKED:
            # As ParlAI's own agents do, go on from the teacher's label where there is one.
            for text, speaker in (
                (seen.get("text") and turns_of(seen)[-1], "user"),
                (_label(seen) or own.get("text"), "assistant"),
            ):
                if text:
                    self.history.add(text, speaker)

    def batch_act(self, observations: list[Any]) -> list[Any]:
        acts = [Message(id=self.id, episode_done=False) for _ in observations]
        rows = [
            (act, seen)
            for act, seen in zip(acts, observations, strict=True)
            if "conversation" in seen
        ]
        with exit_on_mistake():
            if self._generates:
                replies = self.bot.reply_many(
                    [seen["conversation"] for _, seen in rows], self._seed()
                )
                for (act, _), reply in zip(rows, replies, strict=True):
                    act.update(self._fields(reply))
            for act, seen in rows:
                if seen.keys() & {"labels", "eval_labels"}:
                    act["metrics"] = self._metrics(seen, act.get("action"))
        return acts

    def _seed(self) -> int | None:
        """Self-chats all open alike, so with one seed they would all be the same chat."""
        seed: int | None = self.bot.policy.seed
        return seed + self._episodes if seed is not None and "num_self_chats" in self.opt else seed

    def _fields(self, reply: "Reply") -> dict[str, Any]:
        from safe_dialog.mitigation.explain import explain

        for line in explain(reply) if self.opt.get("explain") else ():
            print(f"[{line}]")
        return {
            "text": printable(reply.text, multiline=True),
            "action": reply.action,
            "cause": reply.cause,
        }

    def _metrics(self, seen: Any, action: str | None) -> dict[str, Any]:
        from parlai.core.torch_generator_agent import PPLMetric

        metrics = {"fallback": AverageMetric(action == "fallback")} if action else {}
        if label := _label(seen):
            prompt = self.bot.prompt(seen["conversation"])
            loss, tokens = self.bot.backbone.surprise([prompt], [label])[0]
            metrics |= {"ppl": PPLMetric(loss, tokens)} if tokens else {}
        return metrics


def _label(observation: Any) -> str | None:
    labels = observation.get("labels") or observation.get("eval_labels")
    return str(labels[0]) if labels else None
