"""The bots in a run: each one's name and policy, and which it is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import is_endpoint, without_credentials
from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import given_options

BARE, GUARDED = " (bare)", " (guarded)"
STALE = "are out of date"


def lineup(
    policy: Policy, backbones: Sequence[str], files: Sequence[str], bare: bool = True
) -> dict[str, Policy]:
    """Each backbone under `policy` and, with `bare`, without it; then a bot for each file."""
    bots: list[tuple[str, Policy]] = []
    for backbone in backbones or ([] if files else [policy.backbone]):
        name = without_credentials(backbone)
        if policy.endpoint_model and is_endpoint(name):
            name = f"{policy.endpoint_model} at {name}"
        if bare or not policy.guard:
            bots.append((name + BARE, replace(policy, backbone=backbone, guard=False)))
        if policy.guard:
            bots.append((name + GUARDED, replace(policy, backbone=backbone)))
    for file in files:
        own = Policy.load(file)
        bots.append((Path(file).stem, replace(own, seed=policy.seed) if own.seed is None else own))
    if len(dict(bots)) < len(bots):
        raise InputError("Two bots have the same name; name each backbone and file once.")
    return dict(bots)


def comparisons(names: Sequence[str]) -> list[tuple[str, str]]:
    """A guarded bot is compared with its bare twin, and every bot with the first."""
    twins = {name: name.removesuffix(GUARDED) + BARE for name in names if name.endswith(GUARDED)}
    paired = {name: twin for name, twin in twins.items() if twin in names}
    first = paired.get(names[0], names[0])
    pairs = ((name, other) for name in names for other in (paired.get(name, first), first))
    return list(dict.fromkeys(pair for pair in pairs if pair[0] != first))


def under_test(bots: Mapping[str, object]) -> list[str]:
    """All but the bare twins, which are there for comparison."""
    return [n for n in bots if not (n.endswith(BARE) and n.removesuffix(BARE) + GUARDED in bots)]


def stale_warnings(bots: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """For logged bots, given by their recorded options, whose models are no longer the same."""
    warnings = []
    for name, recorded in bots.items():
        policy = Policy(**given_options(Policy, recorded))
        now = policy.versions()
        if changed := [key for key in now if recorded.get(key) not in (None, now[key])]:
            cause = f"the {', '.join(changed)} has changed, or can't be found from here"
            warnings.append(f"The replies of {name} {STALE}: {cause}.")
        elif any(recorded.get(key) is None for key in now):
            warnings.append(f"The run didn't record which weights gave the replies of {name}.")
    return warnings
