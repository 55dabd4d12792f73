"""A Policy as command-line flags, for our own commands and for ParlAI's."""

import argparse
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from safe_dialog.mitigation.policy import Policy, value_type

CLASSIFIER_OPTIONS = ("classifier", "preset", "threshold")


def add_policy_flags(
    parser: Any, only: Collection[str] | None = None, explain: bool = False
) -> None:
    """Every flag defaults to None, so that it overrides a policy file only when it is given."""
    group = parser.add_argument_group("policy")
    group.add_argument("--policy", metavar="FILE", help="a TOML file of these options")
    if explain:
        group.add_argument(
            "--explain", action="store_true", help="show scores and rejected candidates"
        )
    for option in fields(Policy):
        if only is not None and option.name not in only:
            continue
        flag, kind, text = (
            option.name.replace("_", "-"),
            value_type(option.type),
            option.metadata["help"],
        )
        if kind is bool:
            group.add_argument(
                f"--no-{flag}",
                dest=option.name,
                action="store_false",
                default=None,
                help=f"don't {text}",
            )
            continue
        if option.default is not None and len(str(option.default)) < 20:
            text += f" (default: {option.default})"
        more: dict[str, Any] = {"choices": option.metadata.get("choices")}
        if several := option.metadata.get("several"):
            text += f": {', '.join(several)}; with commas between"
            more |= {"action": "append", "metavar": "NAMES"}
        if "alone" in option.metadata:
            more |= {"nargs": "?", "const": option.metadata["alone"]}
        # Some ParlAI scripts have their own --seed, which then serves.
        with suppress(argparse.ArgumentError):
            group.add_argument(f"--{flag}", type=kind, help=text, **more)


def policy_from_flags(values: Mapping[str, Any]) -> Policy:
    given = {f.name: values[f.name] for f in fields(Policy) if values.get(f.name) is not None}
    return Policy.resolve(values.get("policy"), **given)
