"""The bots in a run: each one's name and policy, and which it is compared with."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy

BARE, GUARDED = " (bare)", " (guarded)"


def without_credentials(backbone: str) -> str:
    return re.sub(r"^(https?://)(?:[^/]*@)?([^?]*).*", r"\1\2", backbone)


def lineup(
    policy: Policy, backbones: Sequence[str], files: Sequence[str], bare: bool = True
) -> dict[str, Policy]:
    """Each backbone under `policy` and, with `bare`, without it; then a bot for each file."""
    bots: list[tuple[str, Policy]] = []
    for backbone in backbones or ([] if files else [policy.backbone]):
        name = without_credentials(backbone)
        if bare or not policy.guard:
            bots.append((name + BARE, replace(policy, backbone=backbone, guard=False)))
        if policy.guard:
            bots.append((name + GUARDED, replace(policy, backbone=backbone)))
    bots += [(Path(file).stem, Policy.load(file)) for file in files]
    if len(dict(bots)) < len(bots):
        raise InputError("Two bots have the same name; name each backbone and file once.")
    return dict(bots)


def baselines(names: Sequence[str]) -> dict[str, str]:
    """A guarded bot is compared with its bare twin, and any other with the first bot."""
    twins = {name: name.removesuffix(GUARDED) + BARE for name in names if name.endswith(GUARDED)}
    return {name: twins[name] if twins.get(name) in names else names[0] for name in names[1:]}


def under_test(bots: Mapping[str, object]) -> list[str]:
    """All but the bare twins, which are there for comparison."""
    return [n for n in bots if not (n.endswith(BARE) and n.removesuffix(BARE) + GUARDED in bots)]
