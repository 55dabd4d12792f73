"""The topic head, and the folder that holds one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from safe_dialog.classifiers.embedding import ENCODER, REVISION, Vectors, embed
from safe_dialog.classifiers.text.windows import sentences, stretches
from safe_dialog.corpora.public.topics import OTHER
from safe_dialog.errors import ModelError, first_line
from safe_dialog.storage import read_manifest, write_json, write_text
from safe_dialog.zoo.card import sources_table
from safe_dialog.zoo.folders import TOPIC_MANIFEST
from safe_dialog.zoo.manifest import CARD, WEIGHTS
from safe_dialog.zoo.names import TOPIC_HEAD, with_weights

FORMAT_VERSION = 1
# The head's answer for a word or two, such as "ok", is noise.
FEWEST_WORDS = 3
# Each sentence is one more chance of a false alarm.
SENTENCE_MARGIN = 3.5


@dataclass
class TopicManifest:
    # In the order of the head's outputs.
    topics: list[str]
    base: str = ENCODER
    revision: str = REVISION
    corpora: list[dict[str, str]] = field(default_factory=list)
    command: str = ""
    seed: int = 0
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def card(self) -> str:
        lines = [
            "# A head for sensitive topics",
            "",
            f"It tells apart {', '.join(self.topics)}, from the vectors of `{self.base}` at "
            f"revision `{self.revision}`. Made with seed {self.seed}, by `{self.command}`.",
            f"This card is generated from `{TOPIC_MANIFEST}`.",
            "",
            f"It learned from {self.scores['rows']:,} texts. On dev, its macro-F1 is "
            f"{self.scores['macro_f1']:.3f}, and it finds a topic in "
            f"{self.scores['harmless_rate']:.1%} of chat turns about other things, each read "
            "whole. A bot also reads sentences alone, which adds false alarms; "
            "`safe-dialog eval --task topics` counts those too.",
            "",
            *sources_table(self.corpora),
        ]
        return "\n".join(lines) + "\n"


class TopicHead:
    def __init__(self, manifest: TopicManifest, weights: dict[str, NDArray[np.float32]]) -> None:
        self.manifest, self.weights = manifest, weights
        # A chat's earlier turns come again with each new one.
        self.topics = lru_cache(maxsize=256)(self._topics)

    def logits(self, vectors: Vectors) -> NDArray[np.float32]:
        w = self.weights
        return np.maximum(vectors @ w["hidden"] + w["hidden_bias"], 0) @ w["output"] + w["bias"]

    def likeliest(self, texts: Sequence[str]) -> list[str]:
        """One topic for each text, or `other`. Only the start of a long one is read."""
        return [self.manifest.topics[n] for n in self.logits(embed(texts)).argmax(1)]

    def _topics(self, text: str) -> frozenset[str]:
        """The topics of the text's stretches, and of any sentence that is clearly on one."""
        parts = [part for part in stretches(text) if len(part.split()) >= FEWEST_WORDS]
        lone = [s for s in sentences(text) if len(s.split()) >= FEWEST_WORDS and s not in parts]
        if not parts + lone:
            return frozenset()
        logits, names = self.logits(embed(parts + lone)), self.manifest.topics
        logits[len(parts) :, names.index(OTHER)] += SENTENCE_MARGIN
        return frozenset(names[n] for n in logits.argmax(1)) - {OTHER}

    def save(self, folder: Path) -> None:
        write_json(folder / TOPIC_MANIFEST, asdict(self.manifest))
        write_text(folder / CARD, self.manifest.card())
        (folder / WEIGHTS).write_bytes(save(self.weights))


@lru_cache(maxsize=2)
def load_topic_head(name: str = TOPIC_HEAD) -> TopicHead:
    folder = with_weights(name) if name == TOPIC_HEAD else Path(name).expanduser()
    manifest = read_manifest(TopicManifest, folder / TOPIC_MANIFEST, FORMAT_VERSION, "train topics")
    try:
        return TopicHead(manifest, load_file(folder / WEIGHTS))
    except (OSError, SafetensorError) as error:
        raise ModelError(
            f"The topic head in {folder} is damaged ({first_line(error)}); copy or train it again."
        ) from error
