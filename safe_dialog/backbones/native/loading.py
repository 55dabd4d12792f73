"""Make a ParlAI agent from a zoo name, a model file, or `parlai:NAME` and ParlAI's own flags."""

import os
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from safe_dialog.backbones.foreign_code import foreign_code
from safe_dialog.errors import ModelError
from safe_dialog.storage import cache_home
from safe_dialog.zoo.foreign import AGENT

# Null, start, end and unknown: all that a dictionary holds before any training.
SPECIAL_TOKENS = 4


def load_agent(name: str) -> Any:
    if not find_spec("parlai"):
        raise ModelError(
            f"{name} needs ParlAI; in a clone, run: pip install --no-deps parlai==1.7.2 && "
            'pip install ".[parlai]"'
        )
    fix = "check the name, and that `parlai interactive` can run it"
    with foreign_code(ModelError, f"ParlAI can't load {name}", fix), quietly():
        from parlai.core.agents import create_agent
        from parlai.core.torch_agent import TorchAgent

        options = _options(name)
        agent = create_agent(options)
    if isinstance(agent, TorchAgent):
        # ParlAI would go on with random weights.
        if (file := options.get("model_file")) and not os.path.isfile(file):
            raise ModelError(f"The weights of {name} are missing; put them at {file}.")
        if len(agent.dict) <= SPECIAL_TOKENS:
            raise ModelError(f"{name} is untrained; give its model file, with its .dict beside it.")
    return agent


def _options(name: str) -> Any:
    from parlai.core.params import ParlaiParser

    class Parser(ParlaiParser):
        def error(self, message: str) -> None:
            raise ModelError(f"--backbone {name}: {message}; use the flags of ParlAI's own agent.")

    if name.startswith(AGENT):
        words = shlex.split(name.removeprefix(AGENT))
        words = words if words[:1] and words[0].startswith("-") else ["--model", *words]
    else:
        words = ["--model-file", os.path.expanduser(name)]
    parser = Parser(add_parlai_args=True, add_model_args=True)
    # As `parlai interactive` does, so that a ranker has candidates and a generator generates.
    parser.set_params(interactive_mode=True)
    # ParlAI's own default is inside site-packages.
    data = os.environ.get("PARLAI_DATAPATH") or str(cache_home() / "parlai")
    return parser.parse_args(["--datapath", data, *words])


@contextmanager
def quietly() -> Iterator[None]:
    """ParlAI logs to standard output, which holds our results, and warns of its own old age."""
    with warnings.catch_warnings(action="ignore"):
        from parlai.utils.logging import logger

        was, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was
