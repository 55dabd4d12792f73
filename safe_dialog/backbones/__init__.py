"""Chat models, local and remote, behind one protocol."""

import os
import re

from safe_dialog.backbones.controls import chosen_tokens
from safe_dialog.backbones.function import NamedFunction, imported
from safe_dialog.backbones.own import as_backbone
from safe_dialog.backbones.protocol import Backbone, BackboneSettings, Prompt, is_endpoint
from safe_dialog.errors import InputError
from safe_dialog.zoo.foreign import is_function, is_parlai
from safe_dialog.zoo.names import BACKBONES, DEFAULT_BACKBONE, backbone_source

__all__ = ["Backbone", "BackboneSettings", "Prompt", "load_backbone"]


def load_backbone(name: str, settings: BackboneSettings | None = None) -> Backbone:
    """`name` is a zoo name, a Hugging Face name, a folder, an endpoint's base URL,
    `python:module:function`, or a ParlAI agent: `zoo:...`, a model file or `parlai:NAME`.
    """
    settings = settings or BackboneSettings()
    if is_endpoint(name) or is_function(name) or is_parlai(name):
        chosen_tokens(settings.control, attributes=())
    if is_endpoint(name):
        from safe_dialog.backbones.endpoint import EndpointBackbone

        return EndpointBackbone(name, settings)
    if is_function(name):
        return as_backbone(imported(name), settings, NamedFunction)
    if is_parlai(name):
        from safe_dialog.backbones.native.loading import load_agent

        return as_backbone(load_agent(name), settings)
    if os.path.isfile(os.path.expanduser(name)) and name not in BACKBONES:
        raise InputError(
            f"--backbone {name} is a file; give a model's folder, a ParlAI model file with its "
            ".opt beside it, or python:module:function."
        )
    if re.match(r"[\w.-]+:\d+(/|$)", name):
        raise InputError(f"--backbone {name} looks like an endpoint; write http://{name}.")
    if settings.runtime == "int8" or (settings.runtime == "auto" and _suits_int8(name)):
        from safe_dialog.backbones.int8.backbone import Int8Backbone

        return Int8Backbone(backbone_source(name), settings)
    from safe_dialog.backbones.local import LocalBackbone

    return LocalBackbone(backbone_source(name), settings)


def _suits_int8(name: str) -> bool:
    """Only for the default model has it been measured that int8 keeps the replies' quality."""
    import torch

    is_default = name in (DEFAULT_BACKBONE, BACKBONES[DEFAULT_BACKBONE].checkpoint)
    return is_default and not torch.cuda.is_available()
