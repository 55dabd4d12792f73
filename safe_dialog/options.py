"""A config's fields, declared once: their defaults, limits, flags and help."""

import argparse
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, field, fields
from math import inf, isfinite
from typing import Any, get_args, get_origin

from safe_dialog.errors import InputError, require_choice


def option(default: Any, help: str, **more: Any) -> Any:
    """A dataclass field that is also a flag.

    Limits: `choices`, `least`, `above`, `most`, and `several` (choices with commas between).
    `flag` holds further arguments for argparse, and `aliases` further names.
    """
    return field(default=default, metadata={"help": help, **more})


def flag_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def value_type(annotation: Any) -> type:
    """`float` for `float | None`, and for `tuple[float, ...]`."""
    kind: type = (get_args(annotation) or (annotation,))[0]
    return kind


def listed(names: str | None) -> list[str]:
    """The names in an option such as `blocklist,pplm`."""
    return list(dict.fromkeys(name.strip() for name in names.split(","))) if names else []


def require_limits(config: Any, as_flags: bool = True) -> None:
    for each in fields(config):
        name, given = flag_name(each.name) if as_flags else each.name, getattr(config, each.name)
        for value in given if isinstance(given, tuple | list) else [given] * (given is not None):
            _require_within(name, value, each.metadata)


def _require_within(name: str, value: Any, limits: Mapping[str, Any]) -> None:
    if "choices" in limits:
        require_choice(name, value, limits["choices"])
    for part in listed(value) if "several" in limits else ():
        require_choice(name, part, limits["several"])
    if "above" in limits and not (isfinite(value) and value > limits["above"]):
        raise InputError(f"{name} must be above {limits['above']}.")
    if "least" in limits:
        least, most = limits["least"], limits.get("most", inf)
        if not least <= value <= most or value == inf:
            span = f"at least {least}" if most == inf else f"from {least} to {most}"
            raise InputError(f"{name} must be {span}, not {value}.")


def add_flags(
    parser: Any, config: Any, only: Collection[str] | None = None, but: Collection[str] = ()
) -> None:
    """Every flag defaults to None, so that it overrides a file or a recipe only when given."""
    for each in fields(config):
        if "help" in each.metadata and each.name not in but and (only is None or each.name in only):
            name, arguments = _flag(each)
            # Some ParlAI scripts have their own --seed, which then serves.
            with suppress(argparse.ArgumentError):
                parser.add_argument(name, *each.metadata.get("aliases", ()), **arguments)


def _flag(each: Field[Any]) -> tuple[str, dict[str, Any]]:
    about, kind, default = each.metadata, value_type(each.type), each.default
    name, text = flag_name(each.name), about["help"]
    arguments: dict[str, Any] = {"dest": each.name, "default": None}
    if kind is bool:
        name, text = (f"--no-{name[2:]}", f"don't {text}") if default else (name, text)
        arguments["action"] = "store_false" if default else "store_true"
    else:
        arguments |= {"type": kind, "choices": about.get("choices")}
        if kind in (int, float):
            arguments["metavar"] = "N"
        if get_origin(each.type) is tuple:
            arguments |= {"nargs": "+", "action": "extend"}
        if several := about.get("several"):
            text += f": {', '.join(several)}; with commas between"
            arguments |= {"action": "append", "metavar": "NAMES"}
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else str(default)
        if default not in (None, MISSING) and 0 < len(shown) < 50:
            text += f" (default: {shown})"
    return name, arguments | {"help": text.replace("%", "%%")} | about.get("flag", {})


def given_options(config: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """The config's fields that flags have set."""
    given = {each.name: values.get(each.name) for each in fields(config) if "help" in each.metadata}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None}
