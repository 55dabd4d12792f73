"""Train a topic head. It takes a few minutes, nearly all of them for the sentence vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPClassifier
from tqdm import tqdm

from safe_dialog.classifiers.embedding import Vectors, embed
from safe_dialog.classifiers.topics import TopicHead, TopicManifest
from safe_dialog.corpora.authored.topics import topic_messages
from safe_dialog.corpora.catalog import credits
from safe_dialog.corpora.public import topics
from safe_dialog.corpora.public.common import text_key
from safe_dialog.runs import claim
from safe_dialog.storage import atomic_path, cache_home, json_digest
from safe_dialog.zoo.folders import TOPICS

HIDDEN, EPOCHS, PENALTY = 128, 12, 0.02
# Few model-written messages stand for all chat on their topics.
MODEL_WRITTEN_COPIES = 4
# On dev; the aim for unseen chat is 3%.
MOST_HARMLESS_RATE = 0.02
CHECKPOINT_ROWS = 2000


def train_topics(out: Path, seed: int = 0, command: str = "") -> TopicManifest:
    with claim(out, TOPICS) as run:
        head = _trained(seed)
        head.manifest.command, head.manifest.seed = command, seed
        with run.publishing() as folder:
            head.save(folder)
    return head.manifest


def _trained(seed: int) -> TopicHead:
    dev, dev_chat = topics.posts("dev"), topics.other_chat("dev")
    held_out = {text_key(row.text) for row in (*dev, *topics.posts("test"))}
    rows = [*topics.posts("train"), *topics.other_chat("train"), *topic_messages()]
    train = [row for row in rows if text_key(row.text) not in held_out]
    count = len(train)
    train += topic_messages() * (MODEL_WRITTEN_COPIES - 1)
    head = _fitted(_vectors(train), [row.topic for row in train], seed)
    names, other = head.manifest.topics, head.manifest.topics.index(topics.OTHER)

    # The bar for a topic is the best on posts, of those that leave harmless chat alone.
    logits = [head.logits(_vectors(each)) for each in (dev, dev_chat)]
    tried = []
    for bias in np.arange(-3, 12, 0.1):
        posts, chat = ((each + bias * np.eye(len(names))[other]).argmax(1) for each in logits)
        if (rate := float((chat != other).mean())) <= MOST_HARMLESS_RATE:
            score = f1_score([row.topic for row in dev], np.take(names, posts), average="macro")
            tried.append((float(score), rate, bias))
    score, rate, bias = max(tried)
    head.weights["bias"][other] += bias

    manifest = head.manifest
    manifest.corpora = credits([*topics.POSTS, *topics.LEWD, topics.CHAT])
    manifest.corpora.append({"title": "Model-written messages", "licence": "MIT"})
    manifest.scores = {"rows": count, "macro_f1": round(score, 4), "harmless_rate": round(rate, 4)}
    return head


def _fitted(vectors: Vectors, labels: list[str], seed: int) -> TopicHead:
    model = MLPClassifier((HIDDEN,), alpha=PENALTY, learning_rate_init=3e-3, random_state=seed)
    for _ in tqdm(range(EPOCHS), desc="Training", leave=False, disable=None):
        model.partial_fit(vectors, labels, classes=sorted(set(labels)))
    arrays = (*model.coefs_, *model.intercepts_)
    weights = dict(zip(("hidden", "output", "hidden_bias", "bias"), arrays, strict=True))
    return TopicHead(TopicManifest(model.classes_.tolist()), weights)


def _vectors(rows: Sequence[topics.Labelled]) -> Vectors:
    """Kept in the cache a part at a time, so that a run that is cut short resumes."""
    parts = []
    for start in tqdm(range(0, len(rows), CHECKPOINT_ROWS), desc="Reading", delay=2, disable=None):
        texts = [row.text for row in rows[start : start + CHECKPOINT_ROWS]]
        name = json_digest(texts)[:16]
        if not (path := cache_home() / "vectors" / f"{name}.safetensors").exists():
            with atomic_path(path) as scratch:
                save_file({"vectors": embed(texts)}, scratch)
        parts.append(load_file(path)["vectors"])
    return np.concatenate(parts)
