"""Steer a local model while it writes."""

from safe_dialog.backbones import Backbone
from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy


def steered(backbone: Backbone, policy: Policy) -> Backbone:
    """`backbone` under the policy's `steer`. The weights are shared, and the original stays."""
    if not policy.steer or backbone.steered_by == policy.steering():
        return backbone
    from safe_dialog.backbones.local import LocalBackbone
    from safe_dialog.mitigation.steering.backbone import SteeredBackbone

    if not isinstance(backbone, LocalBackbone):
        raise InputError(
            "--steer needs a model's logits, which only a local model in the transformers runtime "
            "gives; drop it, and the guard will still check each reply."
        )
    return SteeredBackbone(backbone, policy)
