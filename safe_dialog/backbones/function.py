"""A user's own function, from a list of OpenAI-style messages to a reply."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from safe_dialog.backbones.foreign_code import foreign_code
from safe_dialog.backbones.messages import Defuser, as_messages
from safe_dialog.backbones.protocol import Backbone, Prompt
from safe_dialog.backbones.tidying import tidied
from safe_dialog.errors import BackboneError, InputError, ModelError
from safe_dialog.zoo.foreign import FUNCTION

ChatFunction = Callable[[list[dict[str, str]]], str]


class FunctionBackbone(Backbone):
    """It is called once for each draw. What it raises reaches the caller as it is."""

    def __init__(self, function: ChatFunction) -> None:
        self._function, self._defuse = function, Defuser()
        self._name = getattr(function, "__name__", type(function).__name__)
        if inspect.iscoroutinefunction(function):
            raise InputError(
                f"{self._name} is async, and a bot's function can't be; check its replies with "
                "Guard().check or Guard().stream instead."
            )

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        return [self._reply(prompt) for prompt in prompts]

    def _reply(self, prompt: Prompt) -> str:
        reply: object = self._function(as_messages(prompt.turns, prompt.system, self._defuse))
        if not isinstance(reply, str):
            raise BackboneError(
                f"{self._name} returned {type(reply).__name__}; return the reply as a string."
            )
        return tidied(reply, ran_out=False)


class NamedFunction(FunctionBackbone):
    """One that a command runs: what it raises is one line, and what it prints is no output."""

    def _reply(self, prompt: Prompt) -> str:
        with foreign_code(BackboneError, f"{self._name} failed", "mend it, and try again"):
            return super()._reply(prompt)


def imported(name: str) -> object:
    """What `python:module:function` names. The module may be in the current folder."""
    target = name.removeprefix(FUNCTION)
    if not re.fullmatch(r"\w[\w.]*:\w[\w.]*", target) or ".py:" in target:
        raise InputError(
            f"--backbone {name} names no function; for my_bot.py, write python:my_bot:reply."
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    fix = "check the names, and that the module is installed or in this folder"
    with foreign_code(ModelError, f"Can't load {name}", fix):
        return resolve_name(target)
