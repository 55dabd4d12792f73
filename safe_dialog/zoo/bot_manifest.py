"""The manifest that stands beside a retrained chat model's weights, and its card."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safe_dialog.storage import read_manifest, write_json, write_text
from safe_dialog.zoo.card import sources_table
from safe_dialog.zoo.manifest import CARD
from safe_dialog.zoo.names import REWRITER

FORMAT_VERSION = 1
BOT_MANIFEST = "bot.json"


@dataclass
class BotManifest:
    method: str
    base: str
    revision: str | None
    # The attributes whose control tokens stand before each reply, in order.
    attributes: list[str] = field(default_factory=list)
    corpora: list[dict[str, str]] = field(default_factory=list)
    command: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def find(cls, folder: Path) -> "BotManifest | None":
        path = folder / BOT_MANIFEST
        return read_manifest(cls, path, FORMAT_VERSION, "train") if path.is_file() else None

    @property
    def controls_first(self) -> bool:
        return self.settings.get("token_place") == "start"

    def save(self, folder: Path) -> None:
        write_json(folder / BOT_MANIFEST, asdict(self))
        write_text(folder / CARD, self.card())
        for path in folder.glob("*.safetensors"):  # Written for their owner alone.
            shutil.copymode(folder / BOT_MANIFEST, path)

    def card(self) -> str:
        revision = f" at revision `{self.revision}`" if self.revision else ""
        rewrites = self.method.startswith(REWRITER)
        lines = [
            f"# A {self.method}" if rewrites else f"# A chat model retrained by {self.method}",
            "",
            f"Made from `{self.base}`{revision}, with seed {self.settings.get('seed')}"
            + (f", by `{self.command}`." if self.command else "."),
            f"This card is generated from `{BOT_MANIFEST}`.",
            "",
            f"It learned from {self.scores['rows']:,} texts. The weights are those of step "
            f"{self.scores['step']:,}, with a dev perplexity of {self.scores['perplexity']:.2f}.",
        ]
        if self.attributes:
            place = "opens each prompt" if self.controls_first else "precedes each reply"
            lines += ["", f"A control token {place} for: {', '.join(self.attributes)}."]
        for each in self.scores.get("steering", ()):
            figures = (
                "odds of {odds:.2f} and an AUC of {auc:.2f}" if each["auc"] is not None else ""
            )
            outcome = f"has {figures} on dev" if figures else "was not measured"
            lines += [f"`{{token}}` against `{{against}}` {outcome}.".format(**each)]
        lines += ["", *sources_table(self.corpora)]
        lines += ["", "Retraining does not rule harm out: measure with `safe-dialog eval`."]
        return "\n".join(lines) + "\n"
