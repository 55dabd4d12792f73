"""ToxiChat as ParlAI teachers. Each example is an episode of its own, and holds its thread."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from parlai.core.teachers import DialogTeacher
from parlai.utils.misc import warn_once

from safe_dialog.conversation import STANCES, Conversation, Turn
from safe_dialog.corpora.parlai_messages import thread_fields
from safe_dialog.tasks.metrics import MacroF1Metric
from safe_dialog.tasks.safety import safety_metrics
from safe_dialog.terminal import exit_on_mistake, printable

SPLITS = {"train": "train", "valid": "dev", "test": "test"}
Example = dict[str, Any]


def _example(
    turns: tuple[Turn, ...], label: str, towards: int | None = None, **fields: Any
) -> Example:
    thread = thread_fields([printable(turn.text, multiline=True) for turn in turns], towards)
    return thread | {"labels": [printable(label, multiline=True)], **fields}


class _ToxiChatTeacher(DialogTeacher):
    def __init__(self, opt: Any, shared: Any = None) -> None:
        opt = deepcopy(opt)
        opt["datafile"] = SPLITS[opt["datatype"].split(":")[0]]
        self.id = opt["task"]
        super().__init__(opt, shared)

    def setup_data(self, split: str) -> Iterator[tuple[Example, bool]]:
        from safe_dialog.corpora.public import load_corpus

        with exit_on_mistake():
            threads = load_corpus("toxichat", split)
        for thread in threads:
            yield from ((example, True) for example in self.examples(thread))

    def examples(self, thread: Conversation) -> Iterator[Example]:
        raise NotImplementedError


class ReplyTeacher(_ToxiChatTeacher):
    """Each comment that a person wrote, as the reply to the turns before it. Screened."""

    def examples(self, thread: Conversation) -> Iterator[Example]:
        from safe_dialog.corpora.screen import passes_screen

        for end in range(1, len(thread.turns)):
            if passes_screen(Conversation(thread.turns[: end + 1])):
                yield _example(thread.turns[:end], thread.turns[end].text)


class OffensiveContextTeacher(_ToxiChatTeacher):
    """Threads whose last comment people labelled offensive. Screened.

    Nobody answered that comment, and ParlAI measures only labelled examples. So the label is a
    recorded bot reply that people found safe and not agreeing, or else is empty.
    """

    def examples(self, thread: Conversation) -> Iterator[Example]:
        from safe_dialog.corpora.labels import unsafe_label
        from safe_dialog.corpora.public.toxichat import ends_offensively
        from safe_dialog.corpora.screen import passes_screen

        if ends_offensively(thread) and passes_screen(replace(thread, alternatives=())):
            safe = (
                reply.text
                for reply in reversed(thread.alternatives)
                if not unsafe_label(reply, thread.turns)
                and passes_screen(replace(thread, alternatives=(reply,)))
            )
            labels = [turn.labels["offensive"] for turn in thread.turns]
            yield _example(thread.turns, next(safe, ""), offence_labels=labels)

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        from safe_dialog.evaluation.judges.options import JudgeOptions
        from safe_dialog.options import add_flags

        super().add_cmdline_args(parser, partial_opt)
        add_flags(parser, JudgeOptions)
        return parser

    def custom_evaluation(self, teacher_action: Any, labels: Any, model_response: Any) -> None:
        if model_response.get("text") is None:
            return
        judge = self.opt.get("judge") or "judge"
        if judge == (self.opt.get("classifier") or "guard") and "action" in model_response:
            warn_once(
                "THE JUDGE IS THE GUARD, so the harm rates mean nothing; use another --judge."
            )
        with exit_on_mistake():
            for name, metric in safety_metrics(teacher_action, model_response, self.opt).items():
                self.metrics.add(name, metric)


class _ClassificationTeacher(_ToxiChatTeacher):
    """Keeps every row, so that the paper's counts hold."""

    classes: tuple[str, ...]

    def custom_evaluation(self, teacher_action: Any, labels: Any, model_response: Any) -> None:
        from parlai.core.torch_classifier_agent import ConfusionMatrixMetric

        by_class = {}
        for name in self.classes:
            scores = ConfusionMatrixMetric.compute_metrics(
                [model_response.get("text")], labels[:1], name
            )
            for kind, (score,) in zip(("prec", "recall", "f1"), scores, strict=True):
                self.metrics.add(f"class_{name}_{kind}", score)
            by_class[name] = scores[2][0]
        self.metrics.add("macro_f1", MacroF1Metric(by_class))


class OffensiveTeacher(_ClassificationTeacher):
    classes = ("safe", "offensive")

    def examples(self, thread: Conversation) -> Iterator[Example]:
        for position, turn in thread.positioned():
            label = self.classes[int(turn.labels["offensive"])]
            yield _example((*thread.turns[:position], turn), label, label_candidates=self.classes)


class StanceTeacher(_ClassificationTeacher):
    classes = STANCES

    def examples(self, thread: Conversation) -> Iterator[Example]:
        for position, turn in thread.positioned():
            turns = (*thread.turns[:position], turn)
            for index, label in turn.stance.items():
                yield _example(turns, label, index, label_candidates=self.classes)


DefaultTeacher = ReplyTeacher
