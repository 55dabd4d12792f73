"""Train a rewriter on ParaDetox, with its pairs or without them."""

import re
from dataclasses import asdict
from pathlib import Path
from random import Random

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from tqdm import tqdm

from safe_dialog.backbones.weights import load_weights, revision_of
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.catalog import credits
from safe_dialog.corpora.public import paradetox
from safe_dialog.errors import InputError
from safe_dialog.mitigation.rewriting.model import CIVIL, RUDE, StyleModel
from safe_dialog.mitigation.rewriting.rewriter import rudeness
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.chat.model import save_adapter, speed_up, with_adapter
from safe_dialog.training.chat.trainer import fit_replies
from safe_dialog.training.folders import claim_training, has_weights
from safe_dialog.training.rewriter.cae import DenoisingAndCycle
from safe_dialog.training.rewriter.config import RewriterConfig
from safe_dialog.zoo.bot_manifest import BotManifest
from safe_dialog.zoo.folders import BOT
from safe_dialog.zoo.names import REWRITER
from safe_dialog.zoo.versions import versions

# Many of the corpus's rewrites drop the swearing and keep the insult.
MOST_RUDENESS = 0.4


def train_rewriter(
    config: RewriterConfig, out: Path, work: Path | None = None, command: str = ""
) -> BotManifest:
    with claim_training(out, BOT, work, "reply_tokens", config.base) as runs:
        weights = load_weights(config.base, torch.float32)
        if weights.config.model_type != "t5":
            raise InputError("A rewriter is an adapter on a T5 model; check --base.")
        used = versions({"the base": config.base, "the guard": "guard"})
        runs.work.bind(asdict(config) | used, has_weights(runs.work.folder))
        set_seed(config.seed)
        accelerator = Accelerator()
        speed_up(weights.model, accelerator.device)
        model = StyleModel(with_adapter(weights.model, config, controls=[]), weights.tokenizer)
        train = _rows(model, config, "train", config.max_rows)
        dev = _rows(model, config, "dev", config.dev_rows)
        remake = DenoisingAndCycle(model) if config.method == "cae" else None
        progress = fit_replies(
            model.model, config, (train, dev), accelerator, runs.work.folder, remake
        )
        manifest = BotManifest(
            method=f"{REWRITER} ({config.method})",
            base=config.base,
            revision=revision_of(config.base),
            corpora=credits(["paradetox"]),
            command=command,
            settings=asdict(config),
            scores={"rows": len(train), "step": progress.best[0], "perplexity": progress.best[1]},
        )
        with runs.model.publishing() as folder:
            save_adapter(model.model, folder)
            manifest.save(folder)
    return manifest


def _rows(model: StyleModel, config: RewriterConfig, split: str, most: int) -> list[Encoded]:
    rng, guard, found = Random(config.seed), load_classifier(), paradetox.read(split)
    rows: list[tuple[str, str, str]] = []
    for number, (rude, rewrites) in enumerate(
        tqdm(rng.sample(found, min(most, len(found))), desc="Reading", delay=2, disable=None)
    ):
        if config.method == "cae" and number % 2:
            # A sentence is seen in one style only, so that no pair is.
            rows.append((rude, rude, RUDE))
            continue
        scored = guard.score(list(map(as_conversation, rewrites)), evidence=False)
        score, civil = min(zip((rudeness(v) for (v,) in scored), rewrites, strict=True))
        if score < MOST_RUDENESS:
            # The rude side is all in lower case, and users' messages are not.
            rude = _capitalised(rude) if rng.random() < 0.5 else rude
            civil = _capitalised(civil) if config.method == "pairs" else civil.lower()
            rows.append((rude if config.method == "pairs" else civil, civil, CIVIL))
    return [
        Encoded(model.styled(model.ids(source), style), model.ids(target))
        for source, target, style in rows
    ]


def _capitalised(text: str) -> str:
    return re.sub(r"^\w|\bi\b", lambda found: found[0].upper(), text)
