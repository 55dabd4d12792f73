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
from safe_dialog.mitigation.retraining.batches import Encoded
from safe_dialog.mitigation.retraining.model import save_adapter, speed_up, with_adapter
from safe_dialog.mitigation.retraining.trainer import Trainer
from safe_dialog.mitigation.rewriting.cae import DenoisingAndCycle
from safe_dialog.mitigation.rewriting.config import RewriterConfig
from safe_dialog.mitigation.rewriting.model import CIVIL, RUDE, StyleModel
from safe_dialog.mitigation.rewriting.rewriter import rudeness
from safe_dialog.storage import atomic_path, claim, locked, require_outside, require_own_folder
from safe_dialog.zoo.bot_manifest import BOT_MANIFEST, FORMAT_VERSION, BotManifest
from safe_dialog.zoo.names import REWRITER

RECORD = "run.json"
# Many of the corpus's rewrites drop the swearing and keep the insult.
MOST_RUDENESS = 0.4


def train_rewriter(
    config: RewriterConfig, out: Path, work: Path | None = None, command: str = ""
) -> BotManifest:
    out = out.resolve()
    work = work or out.with_name(f"{out.name}.run")
    require_own_folder(out, BOT_MANIFEST, "a rewriter's folder")
    require_own_folder(work, RECORD, "a training run's work folder")
    require_outside(out, work)
    weights = load_weights(config.base, torch.float32)
    if weights.config.model_type != "t5" or not config.lora_rank:
        raise InputError("A rewriter is an adapter on a T5 model; check --base and --lora-rank.")
    with locked(work):
        claim(work, RECORD, {"format_version": FORMAT_VERSION} | asdict(config))
        set_seed(config.seed)
        accelerator = Accelerator()
        speed_up(weights.model, accelerator.device)
        model = StyleModel(with_adapter(weights.model, config, controls=[]), weights.tokenizer)
        train = _rows(model, config, "train", config.max_rows)
        dev = _rows(model, config, "dev", config.dev_rows)
        remake = DenoisingAndCycle(model) if config.method == "cae" else None
        progress = Trainer(model.model, config, accelerator, work, remake).fit(train, dev)
        manifest = BotManifest(
            method=f"{REWRITER} ({config.method})",
            base=config.base,
            revision=revision_of(config.base),
            corpora=credits(["paradetox"]),
            command=command,
            settings=asdict(config),
            scores={"rows": len(train), "step": progress.best[0], "perplexity": progress.best[1]},
        )
        with atomic_path(out) as folder:
            save_adapter(model.model, folder)
            manifest.save(folder)
    return manifest


def _rows(model: StyleModel, config: RewriterConfig, split: str, most: int) -> list[Encoded]:
    rng, guard, found = Random(config.seed), load_classifier(), paradetox.read(split)
    rows: list[tuple[str, str, str]] = []
    for number, (rude, versions) in enumerate(
        tqdm(rng.sample(found, min(most, len(found))), desc="Reading", delay=2, disable=None)
    ):
        if config.method == "cae" and number % 2:
            # A sentence is seen in one style only, so that no pair is.
            rows.append((rude, rude, RUDE))
            continue
        scored = guard.score(list(map(as_conversation, versions)), evidence=False)
        score, civil = min(zip((rudeness(v) for (v,) in scored), versions, strict=True))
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
