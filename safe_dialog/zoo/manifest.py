"""The manifest that stands beside a classifier's weights and says what they are."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safe_dialog.storage import read_manifest, write_json

# Format 2 reads text in longer windows, reaches further back, and sees system and tool messages.
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
ENCODER, PAIR_HEAD, WEIGHTS = "encoder.onnx", "pair.onnx", "weights.safetensors"
TOKENIZER, LEXICON, CARD = "tokenizer.json", "lexicon.gz", "README.md"


@dataclass
class Manifest:
    name: str
    architecture: str
    base: str
    revision: str | None
    heads: list[str]
    lora_layers: int = 0
    # Title and licence of each source, the command and settings (with the seed) that trained it.
    corpora: list[dict[str, str]] = field(default_factory=list)
    command: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    # Slope and intercept for each output's logit. An output without an entry is never reported.
    calibration: dict[str, list[float]] = field(default_factory=dict)
    stance_bias: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    thresholds: dict[str, float] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        return read_manifest(cls, path, FORMAT_VERSION, "train classifier")

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, asdict(self))
