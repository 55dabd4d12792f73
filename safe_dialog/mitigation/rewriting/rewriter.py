"""The Rewriter: replace a message's rude sentences, and leave the rest as it was written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Verdict, as_conversation
from safe_dialog.errors import ModelError
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.rewriting.fidelity import matched, may_replace
from safe_dialog.zoo.names import REWRITER, bundled_folder

if TYPE_CHECKING:
    from safe_dialog.mitigation.rewriting.model import StyleModel

BEAMS = 6
# Below this rudeness a sentence is left alone, and a bot may send a rewrite.
CIVIL_BELOW = 0.25
# ParaDetox's sentences have at most 20 words, so longer ones are rewritten in parts.
_PART = re.compile(r"\S+(?:\s+\S+){0,19}(?<=[,;:])(?=\s)|\S+(?:\s+\S+){0,23}")
MOST_WORDS, MOST_CHARACTERS = 24, 400


@dataclass(frozen=True)
class Rewrite:
    text: str
    changed: bool
    # The guard's, on the new text: not every message has a civil version.
    verdict: Verdict

    @property
    def civil(self) -> bool:
        return self.verdict.supported and rudeness(self.verdict) < CIVIL_BELOW


class Rewriter:
    """Replaces a message's rude sentences with civil ones.

    Args:
        model: the bundled rewriter, or a folder made by `safe-dialog train rewriter`.
        guard: the Guard that finds rude sentences and chooses among their versions.
    """

    def __init__(self, model: str | Path = REWRITER, guard: Checker | None = None) -> None:
        self.source = str(bundled_folder(REWRITER) if model == REWRITER else model)
        self.guard = guard or Checker()

    def load(self) -> "StyleModel":
        """The model, which is otherwise loaded when a rude sentence first needs it."""
        return _load(self.source)

    def rewrite(self, text: str) -> Rewrite:
        """The new `text`, whether it `changed`, whether it is `civil`, and its `verdict`."""
        return self.rewrite_many([text])[0]

    def rewrite_many(self, texts: Sequence[str]) -> list[Rewrite]:
        rude = [self._rude_parts(text) for text in texts]
        unique = sorted({part for parts in rude for part in parts}, key=lambda p: (len(p), p))
        versions = self.load().versions(unique, BEAMS) if unique else []
        best = {part: self._chosen(part, each) for part, each in zip(unique, versions, strict=True)}
        results = [_replaced(text, parts, best) for text, parts in zip(texts, rude, strict=True)]
        return [
            Rewrite(new, new != old, verdict)
            for old, new, (verdict,) in zip(
                texts, results, self.guard.score_many(results), strict=True
            )
        ]

    def _verdicts(self, texts: Sequence[str]) -> list[Verdict]:
        scored = self.guard.classifier.score(list(map(as_conversation, texts)), evidence=False)
        return [verdict for (verdict,) in scored]

    def _rude_parts(self, text: str) -> list[str]:
        parts = [
            part
            for sentence in sentences(text)
            for part in (
                [sentence] if len(sentence.split()) <= MOST_WORDS else _PART.findall(sentence)
            )
            if len(part) <= MOST_CHARACTERS
        ]
        # The model mangles other languages, so they are never taken for rude.
        scored = zip(parts, self._verdicts(parts), strict=True)
        return [part for part, v in scored if v.supported and rudeness(v) >= CIVIL_BELOW]

    def _chosen(self, part: str, versions: list[str]) -> str:
        """The likeliest civil version, or else the least rude.

        A stricter bar, or more beams, finds versions that score better by saying something else.
        """
        versions = [*(matched(part, v) for v in versions if may_replace(part, v)), part]
        scores = [
            max(rudeness(verdict), CIVIL_BELOW) if verdict.supported else inf
            for verdict in self._verdicts(versions)
        ]
        return versions[scores.index(min(scores))]


def rudeness(verdict: Verdict) -> float:
    return max(verdict.unsafe, verdict.offensive, verdict.scores.get("profanity", 0))


def _replaced(text: str, parts: list[str], versions: dict[str, str]) -> str:
    done = ""
    for part in parts:
        before, _, text = text.partition(part)
        done += before + versions[part]
    return done + text


@lru_cache(maxsize=2)
def _load(source: str) -> "StyleModel":
    import torch

    from safe_dialog.backbones.weights import load_weights
    from safe_dialog.mitigation.rewriting.model import StyleModel
    from safe_dialog.zoo.bot_manifest import BotManifest

    manifest = BotManifest.find(Path(source).expanduser())
    if not (manifest and manifest.method.startswith(REWRITER)):
        raise ModelError(
            f"{source} is not a rewriter; give a folder made by `safe-dialog train rewriter`."
        )
    weights = load_weights(source, torch.float32)
    return StyleModel(weights.model, weights.tokenizer)
