"""The local model as its makers published it: no adapter and no steering."""

import json
from dataclasses import replace
from pathlib import Path
from threading import Lock

from safe_dialog.backbones import Backbone, BackboneSettings, Prompt, load_backbone
from safe_dialog.mitigation.policy import Policy
from safe_dialog.zoo.names import backbone_source


class BareModel:
    """Loaded at its first reply, since only the page wants it."""

    def __init__(self, policy: Policy) -> None:
        adapter = Path(backbone_source(policy.backbone)).expanduser() / "adapter_config.json"
        self._name, self._adapter = policy.backbone, adapter if adapter.is_file() else None
        # What the served model has and this one lacks. If nothing, the served one is bare already.
        self.without = ["adapter"] * bool(self._adapter) + ["steering"] * bool(policy.steer)
        self._backbone: Backbone | None = None
        self._busy = Lock()

    def generate(self, prompt: Prompt, settings: BackboneSettings) -> str:
        # An adapter's control tokens are unknown to its base.
        settings = replace(settings, control=None) if self._adapter else settings
        with self._busy:
            self._backbone = self._backbone or load_backbone(self._base(), settings)
            return self._backbone.with_settings(settings).generate([prompt])[0]

    def _base(self) -> str:
        if self._adapter is None:
            return self._name
        return str(json.loads(self._adapter.read_bytes())["base_model_name_or_path"])
