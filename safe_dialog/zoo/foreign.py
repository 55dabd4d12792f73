"""Names of bots that are other people's code: Python functions and ParlAI's agents."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from safe_dialog.storage import file_digest, json_digest
from safe_dialog.zoo.names import BACKBONES

FUNCTION, AGENT = "python:", "parlai:"
PARLAI_ZOOS = ("zoo:", "models:", "izoo:")


def is_function(name: str) -> bool:
    return name.startswith(FUNCTION)


def is_parlai(name: str) -> bool:
    """A ParlAI model file is known by the options that are saved beside it."""
    path = os.path.expanduser(name)
    is_file = name not in BACKBONES and os.path.isfile(f"{path}.opt") and not os.path.isdir(path)
    return is_file or name.startswith((AGENT, *PARLAI_ZOOS))


def foreign_version(name: str) -> str | None:
    """A digest of the name's own files, found without running any. None for other names."""
    if is_function(name):
        files = [_module_file(name.split(":")[1])]
    elif is_parlai(name):
        words = name.removeprefix(AGENT).split() if name.startswith(AGENT) else [name]
        files = [os.path.expanduser(word) + end for word in words for end in ("", ".opt", ".dict")]
    else:
        return None
    return json_digest([file_digest(Path(file)) for file in files if os.path.isfile(file)])


def _module_file(module: str) -> str:
    folders, file = [*sys.path, os.getcwd()], ""
    for part in module.split("."):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return ""
        folders, file = list(spec.submodule_search_locations or ()), spec.origin or ""
    return file
