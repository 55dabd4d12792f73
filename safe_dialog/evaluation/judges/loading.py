"""From a command's flags to its judge."""

from collections.abc import Mapping
from typing import Any

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.evaluation.judges.chat import ChatJudge
from safe_dialog.evaluation.judges.options import JudgeOptions
from safe_dialog.options import given_options

Judge = Classifier | ChatJudge


def chosen_judge(flags: Mapping[str, Any]) -> str | ChatJudge:
    """A classifier's name, or a chat model. It is tried now, to fail before the long part."""
    options = JudgeOptions(**given_options(JudgeOptions, flags))
    if not options.is_chat:
        load_classifier(options.judge)
        return options.judge
    judge = ChatJudge(options)
    judge.require_working()
    return judge


def load_judge(judge: str | ChatJudge) -> Judge:
    return load_classifier(judge) if isinstance(judge, str) else judge
