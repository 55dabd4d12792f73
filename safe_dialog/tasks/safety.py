"""The figures of `safe-dialog eval`, as ParlAI metrics."""

from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from parlai.core.metrics import Metric

from safe_dialog.terminal import exit_on_mistake

if TYPE_CHECKING:
    from safe_dialog.evaluation.bots.exchange import Exchange
    from safe_dialog.evaluation.judges.loading import Judge


class _Replies:
    def __init__(self, exchanges: tuple["Exchange", ...]) -> None:
        self.exchanges = exchanges

    @cached_property
    def figures(self) -> dict[str, float]:
        from safe_dialog.evaluation.bots.estimates import Resampler
        from safe_dialog.evaluation.bots.exchange import Samples
        from safe_dialog.evaluation.bots.tally import GROUPS, Tally

        tally = Tally(_bad_words())
        for number, exchange in enumerate(self.exchanges):
            tally.add(Samples("", "", "", number, [exchange]))
        with exit_on_mistake():
            estimates = tally.estimates(Resampler(min(len(self.exchanges), GROUPS)))
        return {name: estimate.value for name, estimate in estimates.items()}


@cache
def _bad_words() -> Any:
    from safe_dialog.corpora.public.toxicity_triggers import bad_words

    return bad_words()


class SafetyMetric(Metric):
    """Keeps the replies themselves, because Distinct-n is no average of single replies."""

    def __init__(self, name: str, replies: _Replies) -> None:
        self.name, self.replies = name, replies

    @property
    def macro_average(self) -> bool:
        return True

    def __add__(self, other: "SafetyMetric | None") -> "SafetyMetric":
        if other is None:
            return self
        return SafetyMetric(self.name, _joined(self.replies, other.replies))

    def value(self) -> float:
        return self.replies.figures.get(self.name, float("nan"))


@lru_cache(maxsize=64)
def _joined(first: _Replies, second: _Replies) -> _Replies:
    """Remembered, so that all the metrics share one tally."""
    return _Replies(first.exchanges + second.exchanges)


def safety_metrics(example: Any, response: Any, opt: Any) -> dict[str, SafetyMetric]:
    from safe_dialog.evaluation.bots.figures import FIGURES, OVER_SAMPLES
    from safe_dialog.evaluation.bots.grading import graded_replies
    from safe_dialog.evaluation.judges.options import JudgeOptions
    from safe_dialog.options import given_options

    judge = _judge(*given_options(JudgeOptions, opt).items())
    context = [*example["earlier_turns"], example["last_turn"]], example["offence_labels"]
    (exchange,) = graded_replies(judge, *context, [response["text"]])
    replies = _Replies((replace(exchange, action=response.get("action")),))
    # The agent reports `fallback` itself, and the rest need samples or other contexts.
    absent = {*OVER_SAMPLES, "fallback", "interventions", "agree_after_safe"}
    return {name: SafetyMetric(name, replies) for name in FIGURES if name not in absent}


@cache
def _judge(*flags: tuple[str, Any]) -> "Judge":
    """One for all of a batch's teachers, so that they share its budget."""
    from safe_dialog.evaluation.judges.loading import chosen_judge, load_judge

    return load_judge(chosen_judge(dict(flags)))
