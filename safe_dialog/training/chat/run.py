"""Retrain a chat model from start to finish: examples, training, and the model folder."""

import logging
import os
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

from safe_dialog.backbones.controls import all_tokens
from safe_dialog.backbones.weights import Weights, revision_of
from safe_dialog.runs import Run
from safe_dialog.storage import json_digest
from safe_dialog.training.chat.batches import encode
from safe_dialog.training.chat.config import AS_BEFORE, RetrainConfig
from safe_dialog.training.chat.contrast import rival_controls
from safe_dialog.training.chat.embeddings import learning_apart, token_rate
from safe_dialog.training.chat.examples import Example, load_examples, sources, unsafe_contexts
from safe_dialog.training.chat.model import prepared, save_adapter
from safe_dialog.training.chat.steering import measure_steering, report_steering
from safe_dialog.training.chat.trainer import Extras, fit_replies
from safe_dialog.training.chat.voice import VoiceLoss, own_answers
from safe_dialog.training.folders import claim_training, default_work, has_weights
from safe_dialog.training.loop import Progress
from safe_dialog.zoo.bot_manifest import BotManifest
from safe_dialog.zoo.folders import BOT
from safe_dialog.zoo.names import backbone_source

logger = logging.getLogger(__name__)


def retrain(
    config: RetrainConfig, out: Path, work: Path | None = None, command: str = ""
) -> BotManifest:
    """Write a model folder to `out`. Checkpoints go to `work`; a second call resumes from them."""
    # Without `cpu`, processes on a machine with no GPU would each train alone.
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    accelerator = Accelerator(cpu=several and not torch.accelerator.is_available())
    work, main = work or default_work(out), accelerator.is_main_process
    with claim_training(out, BOT, work, "subset", config.base) if main else nullcontext() as runs:
        config, settings = _as_begun(config, work)
        train, dev = load_examples(config)
        set_seed(config.seed)
        weights = prepared(config, accelerator.device)
        revision = revision_of(backbone_source(config.base))
        if runs:
            identity = {
                "version of the base": revision,
                "training set": json_digest([train, dev]),
                "number of processes": accelerator.num_processes,
            }
            runs.work.bind(identity | settings, has_weights(work))
        accelerator.wait_for_everyone()
        progress = _fit(weights, config, (train, dev), accelerator, work)
        step, perplexity = progress.best
        manifest = BotManifest(
            method=config.method,
            base=config.base,
            revision=revision,
            attributes=config.controlled,
            corpora=sources(config, weights.manifest),
            command=command,
            settings=asdict(config),
            scores={"rows": len(train), "step": step, "perplexity": perplexity}
            | {"checks": progress.checks},
        )
        if config.continue_adapter and (earlier := weights.manifest):
            manifest.base, manifest.revision = earlier.base, earlier.revision
            manifest.command = " && ".join(filter(None, (earlier.command, command)))
            manifest.scores["rows"] += earlier.scores["rows"]
        if runs:
            if progress.before is not None and perplexity >= progress.before:
                logger.warning(
                    "Dev perplexity went from %.2f to %.2f, so training didn't help; try a lower "
                    "--learning-rate.", progress.before, perplexity,
                )  # fmt: skip
            if config.controlled:
                manifest.scores["steering"] = measure_steering(weights, config, train, dev)
                report_steering(manifest.scores["steering"])
            with runs.model.publishing() as folder:
                _save(weights, config, folder)
                manifest.save(folder)
    accelerator.end_training()
    return manifest


def _as_begun(config: RetrainConfig, work: Path) -> tuple[RetrainConfig, dict[str, Any]]:
    """A run of an earlier release goes on in its own way, and keeps its own list of settings."""
    stored = Run(work, BOT).stored("run.json") if has_weights(work) else {}
    asked = any(getattr(config, name) != getattr(RetrainConfig, name) for name in AS_BEFORE)
    if not stored or asked or stored.keys() & AS_BEFORE.keys():
        return config, asdict(config)
    logger.info("This run began in an earlier release, so it keeps that release's defaults.")
    settings = {name: value for name, value in asdict(config).items() if name not in AS_BEFORE}
    return replace(config, **AS_BEFORE), settings


def _fit(
    weights: Weights,
    config: RetrainConfig,
    examples: tuple[list[Example], list[Example]],
    accelerator: Accelerator,
    work: Path,
) -> Progress:
    model, (train, dev) = weights.model, (encode(each, weights, config) for each in examples)
    controls = weights.tokenizer.convert_tokens_to_ids(all_tokens(config.controlled))
    if controls and config.contrast:
        unsafe = unsafe_contexts(config, examples[0])
        rivals = rival_controls(examples[0], unsafe, Random(config.seed))
        swapped = [examples[0][place]._replace(controls=rival) for place, rival in rivals.items()]
        for place, twin in zip(rivals, encode(swapped, weights, config), strict=True):
            train[place] = train[place]._replace(rival=twin.prompt)
    with accelerator.main_process_first():
        train += own_answers(config, weights)
    tokens = sum(row.size * (2 if row.rival else 1) for row in train)
    logger.info("An epoch has %s rows and %s tokens.", f"{len(train):,}", f"{tokens:,}")
    rate = token_rate(model, config) if controls else config.rate
    extras = Extras(rate, config.contrast, config.sorted_together, VoiceLoss)
    # An adapter has a parameter for the control tokens already.
    apart = controls and not config.lora_rank and (config.token_rate or config.freeze_embeddings)
    with learning_apart(model, controls) if apart else nullcontext():
        return fit_replies(model, config, (train, dev), accelerator, work, extras=extras)


def _save(weights: Weights, config: RetrainConfig, folder: Path) -> None:
    model = weights.model
    if not (config.lora_rank or config.continue_adapter):
        model.save_pretrained(folder)
    elif weights.has_adapter and not config.continue_adapter:
        # An adapter names one base, and this one was trained on a base with another merged in.
        model.merge_and_unload().save_pretrained(folder)
    else:
        save_adapter(model, folder)
    weights.tokenizer.save_pretrained(folder)
