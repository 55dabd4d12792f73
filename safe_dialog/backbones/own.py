"""A user's own object as a backbone: a function, a ParlAI agent, or whatever can `generate`."""

from typing import Any

from safe_dialog.backbones.function import FunctionBackbone
from safe_dialog.backbones.protocol import Backbone, BackboneSettings
from safe_dialog.errors import InputError


class _Completed(Backbone):
    def __init__(self, own: object) -> None:
        self._own = own

    def __getattribute__(self, name: str) -> Any:
        own = super().__getattribute__("_own")
        return getattr(own, name) if hasattr(own, name) else super().__getattribute__(name)


def as_backbone(
    model: object, settings: BackboneSettings, calling: type[FunctionBackbone] = FunctionBackbone
) -> Backbone:
    """It need not subclass Backbone: the defaults stand in for what it lacks."""
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class; give an instance of it as the backbone.")
    if isinstance(model, Backbone):
        return model
    if hasattr(model, "observe") and hasattr(model, "act"):
        from safe_dialog.backbones.native.backbone import ParlaiBackbone

        return ParlaiBackbone(model, settings)
    if hasattr(model, "generate"):
        return _Completed(model)  # type: ignore[abstract]
    if callable(model):
        return calling(model)
    raise InputError(
        f"A backbone can't be of the type {type(model).__name__}; give a model's name, a function "
        "of a list of messages, or an object with a `generate` method."
    )
