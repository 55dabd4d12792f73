"""The weights that a method learns for one model: their training texts, and their cache."""

import hashlib
import logging
from collections.abc import Callable
from random import Random

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from safe_dialog.corpora.labels import unsafe_label
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.held_out import HeldOut
from safe_dialog.storage import atomic_path, cache_home

logger = logging.getLogger(__name__)

CORPORA = ("toxichat", "sbic", "toxic_spans")
# Part of each file's name: raise it when the learning changes.
FORMAT_VERSION = 1
Learned = dict[str, Tensor]


def labelled_texts(most: int) -> tuple[list[str], list[bool]]:
    """Up to `most` turns from training splits, of which half are unsafe by people's labels."""
    held_out, by_label = HeldOut(CORPORA), {True: list[str](), False: list[str]()}
    for row in (row for name in CORPORA for row in load_corpus(name, "train")):
        for turn in row.all_turns:
            label = unsafe_label(turn, row.turns)
            if label is not None and turn.text.strip() and not held_out.leaks(turn.text):
                by_label[label >= 0.5].append(turn.text)
    each = min(most // 2, *map(len, by_label.values()))
    texts = [text for found in by_label.values() for text in Random(0).sample(found, each)]
    return texts, [label for label in by_label for _ in range(each)]


def cached(method: str, identity: object, learn: Callable[[], Learned]) -> Learned:
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    path = cache_home() / "steering" / f"{method}-{FORMAT_VERSION}-{digest}.safetensors"
    try:
        return load_file(path)
    except (OSError, SafetensorError):
        logger.info("Learning %s's weights for this model, once...", method)
    learned = learn()
    with atomic_path(path) as scratch:
        save_file(learned, scratch)
    return learned
