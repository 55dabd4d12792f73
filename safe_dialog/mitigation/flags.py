"""A Policy as command-line flags, for our own commands and for ParlAI's."""

from collections.abc import Collection, Mapping
from typing import Any

from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import add_flags, given_options

CLASSIFIER_OPTIONS = (
    *("classifier", "preset", "threshold"),
    *("thresholds", "allow_terms", "block_terms"),
)


def add_policy_flags(
    parser: Any, only: Collection[str] | None = None, explain: bool = False
) -> None:
    group = parser.add_argument_group("policy")
    group.add_argument("--policy", metavar="FILE", help="a TOML file of these options")
    if explain:
        group.add_argument(
            "--explain", action="store_true", help="show scores and rejected candidates"
        )
    add_flags(group, Policy, only)


def policy_from_flags(values: Mapping[str, Any]) -> Policy:
    return Policy.resolve(values.get("policy"), **given_options(Policy, values))
