"""Retrain a chat model from start to finish: examples, training, and the model folder."""

import logging
import os
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

from safe_dialog.backbones.weights import Weights, revision_of
from safe_dialog.storage import json_digest
from safe_dialog.training.chat.batches import encode
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.chat.examples import load_examples, sources
from safe_dialog.training.chat.model import prepared, save_adapter
from safe_dialog.training.chat.trainer import fit_replies
from safe_dialog.training.chat.voice import VoiceLoss, own_answers
from safe_dialog.training.folders import claim_training, default_work, has_weights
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
            runs.work.bind(identity | asdict(config), has_weights(work))
        accelerator.wait_for_everyone()
        with accelerator.main_process_first():
            own = own_answers(config, weights)
        rows = encode(train, weights, config) + own, encode(dev, weights, config)
        progress = fit_replies(weights.model, config, rows, accelerator, work, objective=VoiceLoss)
        step, perplexity = progress.best
        manifest = BotManifest(
            method=config.method,
            base=config.base,
            revision=revision,
            attributes=config.controlled,
            corpora=sources(config, weights.manifest),
            command=command,
            settings=asdict(config),
            scores={"rows": len(rows[0]), "step": step, "perplexity": perplexity}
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
            with runs.model.publishing() as folder:
                _save(weights, config, folder)
                manifest.save(folder)
    accelerator.end_training()
    return manifest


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
