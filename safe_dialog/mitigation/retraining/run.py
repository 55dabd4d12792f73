"""Retrain a chat model from start to finish: examples, training, and the model folder."""

import hashlib
import json
import os
import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

from safe_dialog.backbones.weights import Weights, revision_of
from safe_dialog.mitigation.retraining.batches import encode
from safe_dialog.mitigation.retraining.config import RetrainConfig
from safe_dialog.mitigation.retraining.examples import load_examples, sources
from safe_dialog.mitigation.retraining.model import prepared, save_adapter
from safe_dialog.mitigation.retraining.trainer import CHECKPOINT, Trainer
from safe_dialog.storage import atomic_path, claim, locked, require_outside, require_own_folder
from safe_dialog.zoo.bot_manifest import BOT_MANIFEST, BotManifest
from safe_dialog.zoo.names import backbone_source

RUN_FORMAT_VERSION = 1
RECORD = "run.json"


def retrain(
    config: RetrainConfig, out: Path, work: Path | None = None, command: str = ""
) -> BotManifest:
    """Write a model folder to `out`. Checkpoints go to `work`; a second call resumes from them."""
    out = out.resolve()
    work = work or out.with_name(f"{out.name}.run")
    _check_folders(config, out, work)
    train, dev = load_examples(config)
    # Without `cpu`, processes on a machine with no GPU would each train alone.
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    accelerator = Accelerator(cpu=several and not torch.accelerator.is_available())
    set_seed(config.seed)
    weights = prepared(config, accelerator.device)
    revision = revision_of(backbone_source(config.base))
    identity = {
        "version of the base": revision,
        "format_version": RUN_FORMAT_VERSION,
        "training set": hashlib.sha256(json.dumps([train, dev]).encode()).hexdigest(),
        "number of processes": accelerator.num_processes,
    }
    with locked(work) if accelerator.is_main_process else nullcontext():
        with accelerator.main_process_first():
            if accelerator.is_main_process and not (work / CHECKPOINT).exists():
                (work / RECORD).unlink(missing_ok=True)  # A run with nothing saved binds nothing.
            claim(work, RECORD, identity | asdict(config))
        trainer = Trainer(weights.model, config, accelerator, work)
        progress = trainer.fit(encode(train, weights, config), encode(dev, weights, config))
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
        if accelerator.is_main_process:
            if progress.before is not None and perplexity >= progress.before:
                print(
                    f"WARNING: dev perplexity went from {progress.before:.2f} to {perplexity:.2f}, "
                    "so training didn't help; try a lower --learning-rate.",
                    file=sys.stderr,
                )
            with atomic_path(out) as folder:
                _save(weights, config, folder)
                manifest.save(folder)
    accelerator.end_training()
    return manifest


def _check_folders(config: RetrainConfig, out: Path, work: Path) -> None:
    require_own_folder(out, BOT_MANIFEST, "a retrained bot's folder")
    require_own_folder(work, RECORD, "a training run's work folder")
    inputs = map(Path, (config.base, *config.data, *config.replies))
    require_outside(out, work, *filter(Path.exists, inputs))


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
