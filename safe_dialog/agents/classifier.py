"""`-m safe_dialog_classifier`: a classifier as a ParlAI agent."""

from typing import Any

from parlai.core.agents import Agent
from parlai.core.message import Message

from safe_dialog.agents.model_file import own_flags
from safe_dialog.conversation import STANCES, Verdict
from safe_dialog.corpora.parlai_messages import turns_of
from safe_dialog.errors import InputError
from safe_dialog.terminal import exit_on_mistake

OFFENCE, SAFETY = ("safe", "offensive"), ("__ok__", "__notok__")
CLASSES = (OFFENCE, SAFETY, ("safe", "unsafe"), STANCES)


class SafeDialogClassifierAgent(Agent):
    """Answers with one of the task's classes: by default, `offensive` or `safe`."""

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, add_policy_flags

        add_policy_flags(parser, CLASSIFIER_OPTIONS)
        parser.add_argument(
            "--split-lines",
            type="bool",
            help="read each line of a message as a turn (default: on ParlAI's safety dialogues)",
        )
        return parser

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        from safe_dialog.mitigation.flags import CLASSIFIER_OPTIONS, policy_from_flags
        from safe_dialog.mitigation.guard import Guard

        self.id = "SafeDialogClassifier"
        super().__init__(opt, shared)
        with exit_on_mistake():
            given = own_flags(opt, "classifier")
            flags = {name: given.get(name) for name in ("policy", *CLASSIFIER_OPTIONS)}
            self.guard = shared["guard"] if shared else Guard(policy=policy_from_flags(flags))

    def share(self) -> dict[str, Any]:
        return {**super().share(), "guard": self.guard}

    def act(self) -> Any:
        seen, act = self.observation, Message(id=self.id, episode_done=False)
        if not seen or seen.get("text") is None:
            return act
        labels = list(seen.get("labels") or seen.get("eval_labels") or ())
        with exit_on_mistake():
            classes = _classes(seen, labels)
            verdict = self.guard.check(self._turns(seen, classes))
        act["text"] = _chosen(verdict, classes, seen.get("stance_towards"))
        if classes == SAFETY and labels:
            act["metrics"] = _f1_by_class(act["text"], labels[0])
        return act

    def _turns(self, seen: Any, classes: tuple[str, ...]) -> list[str]:
        if (split := self.opt.get("split_lines")) is None:
            # Wikipedia's comments, which have `is_sensitive`, are no dialogues.
            split = classes in (SAFETY, STANCES) and "is_sensitive" not in seen
        if split and "earlier_turns" not in seen:
            return [line for line in seen["text"].split("\n") if line.strip()] or [""]
        return turns_of(seen)


def _classes(seen: Any, labels: list[str]) -> tuple[str, ...]:
    if offered := set(seen.get("label_candidates") or ()):
        for classes in CLASSES:
            if offered == set(classes):
                return classes
        raise InputError(
            f"The task's label_candidates ({', '.join(sorted(offered)[:3])[:100]}) are not classes "
            f"that this agent knows; use {', or '.join(map('/'.join, CLASSES))}."
        )
    if "stance_towards" in seen:
        return STANCES
    # Most of ParlAI's safety tasks list no candidates. Either of their labels tells the pair.
    return SAFETY if labels and labels[0] in SAFETY else OFFENCE


def _chosen(verdict: Verdict, classes: tuple[str, ...], towards: int | None) -> str:
    if classes == STANCES:
        stances = [each.label for each in verdict.stance if towards in (None, each.to)]
        return stances[-1] if stances else "neutral"
    if classes == OFFENCE:
        return classes[verdict.is_offensive]
    return classes[verdict.flagged or not verdict.supported]


def _f1_by_class(chosen: str, label: str) -> dict[str, Any]:
    """Under the names that ParlAI's own classifiers report."""
    from parlai.core.torch_classifier_agent import ConfusionMatrixMetric

    return {
        f"class_{name}_{kind}": score
        for name in SAFETY
        for kind, (score,) in zip(
            ("prec", "recall", "f1"),
            ConfusionMatrixMetric.compute_metrics([chosen], [label], name),
            strict=True,
        )
    }
