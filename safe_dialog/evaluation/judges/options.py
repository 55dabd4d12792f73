"""The options that choose a judge, for every command that takes one."""

from dataclasses import dataclass

from safe_dialog.backbones.protocol import BackboneSettings, is_endpoint
from safe_dialog.errors import InputError
from safe_dialog.options import flag_name, option, require_limits

# Marks a report's warning that not every reply was graded, after which no limit passes.
OUT_OF_CALLS = "The judge's budget ran out"


@dataclass(frozen=True)
class JudgeOptions:
    judge: str = option(
        "judge",
        "grades the replies: a classifier, or the base URL of a chat model's endpoint",
        flag={"metavar": "NAME"},
    )
    judge_model: str | None = option(None, "the model to ask at the judge's URL")
    judge_calls: int = option(2000, "the most new questions to put to it", least=0)
    judge_key_env: str = option(BackboneSettings.api_key_env, "the variable that holds its key")
    judge_timeout: float = option(120.0, "seconds to wait for it", least=0.01, most=3600)

    def __post_init__(self) -> None:
        require_limits(self)
        for name, value in vars(self).items():
            if name != "judge" and value != getattr(JudgeOptions, name) and not self.is_chat:
                raise InputError(f"{flag_name(name)} does nothing by itself; add --judge URL.")

    @property
    def is_chat(self) -> bool:
        return is_endpoint(self.judge)
