"""Train a classifier from start to finish: data, training, export, calibration, card."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from accelerate.utils import set_seed
from torch import Tensor, nn
from transformers import AutoTokenizer

from safe_dialog.classifiers.graph import CONTEXT_HEADS
from safe_dialog.classifiers.networks import (
    build_network,
    load_trained,
    save_trained,
    trained_parameters,
)
from safe_dialog.classifiers.networks.base import Network
from safe_dialog.classifiers.text.lexicon import Lexicon
from safe_dialog.classifiers.text.normalise import Normaliser, clean
from safe_dialog.classifiers.text.windows import WindowTokenizer
from safe_dialog.errors import InputError, first_line
from safe_dialog.runs import Run
from safe_dialog.storage import atomic_path
from safe_dialog.training.classifier.batches import COMPOSED, BatchBuilder
from safe_dialog.training.classifier.config import ClassifierConfig
from safe_dialog.training.classifier.credits import credits_of
from safe_dialog.training.classifier.distillation import Teacher
from safe_dialog.training.classifier.mixture import Mixture
from safe_dialog.training.classifier.recovery import load_exported, round_by_chance
from safe_dialog.training.classifier.trainer import fit_network
from safe_dialog.training.folders import Folders, claim_training, has_weights
from safe_dialog.zoo.folders import CLASSIFIER
from safe_dialog.zoo.manifest import (
    ENCODER,
    FORMAT_VERSION,
    LEXICON,
    MANIFEST,
    TOKENIZER,
    WEIGHTS,
    Manifest,
)
from safe_dialog.zoo.names import classifier_folder
from safe_dialog.zoo.pretrained import loading
from safe_dialog.zoo.versions import versions

logger = logging.getLogger(__name__)


def train_classifier(
    config: ClassifierConfig, out: Path, work: Path | None = None, command: str = ""
) -> Manifest:
    """Write a model folder to `out`. Checkpoints go to `work`; a second call resumes from them."""
    with claim_training(out, CLASSIFIER, work, "architecture", config.base) as runs:
        return _train(config, runs, command)


def _train(config: ClassifierConfig, runs: Folders, command: str) -> Manifest:
    work = runs.work.folder
    set_seed(config.seed)
    mixture = Mixture.load(config)
    stages = [replace(mixture, config=stage) for stage in config.stages()]
    builder = _batch_builder(stages)
    manifest = _manifest(runs.model.folder.name, mixture, builder.heads, command)
    network = build_network(manifest, len(builder.heads))
    used = versions({"the base": config.base} | ({"--init": config.init} if config.init else {}))
    runs.work.bind({"training set": mixture.digest()} | asdict(config) | used, has_weights(work))
    runs.work.record(runs.work.stored() | {"heads": builder.heads})
    base = _trained_weights(network.encoder) if config.base_share else {}
    _start_from(config.init, network)
    start = _trained_weights(network) if config.init_share else {}
    teachers = [
        _teacher(replace(mixture, config=each), builder, manifest, work / f"teacher-{number}")
        for number, each in enumerate(config.for_teachers(), 1)
    ]
    for stage in stages:
        folder = work if stage is stages[-1] else work / "first-stage"
        _fit(network, stage, builder, folder, teachers)
    _mix_in(network, start, config.init_share)
    _mix_in(network.encoder, base, config.base_share)
    if config.init and _is_int8(config.init) and not config.round_to_nearest:
        round_by_chance(network, classifier_folder(config.init), config.seed)

    from safe_dialog.classifiers.networks.export import write_weights
    from safe_dialog.training.classifier.calibrate import calibrate
    from safe_dialog.zoo.card import write_card

    with runs.model.publishing() as folder:
        builder.tokenizer.tokenizer.save(str(folder / TOKENIZER), pretty=False)
        builder.normaliser.lexicon.save(folder / LEXICON)
        write_weights(network.cpu().eval(), manifest, folder)
        manifest.save(folder)
        manifest = calibrate(folder, mixture.dev, config)
        manifest.save(folder)
        write_card(manifest, folder)
    return manifest


def _trained_weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: each.detach().clone() for name, each in trained_parameters(module).items()}


def _mix_in(module: nn.Module, earlier: dict[str, Tensor], share: float) -> None:
    for name, weights in earlier.items():
        trained = module.get_parameter(name).data
        trained.lerp_(weights.to(trained.device), share)


def _teacher(mixture: Mixture, student: BatchBuilder, manifest: Manifest, work: Path) -> Teacher:
    """It has the student's heads, and reads the text that the student's normaliser gives."""
    config = mixture.config
    design = replace(manifest, base=config.base, revision=config.revision, lora_layers=0)
    network = build_network(design, len(student.heads))
    windows = WindowTokenizer(_tokenizer(config).backend_tokenizer, FORMAT_VERSION)
    teacher = Teacher(network, replace(student, config=config, tokenizer=windows))
    logger.info("The teacher %s comes first.", config.base)
    _fit(network, mixture, teacher.builder, work)
    return teacher


def _fit(
    network: Network,
    stage: Mixture,
    builder: BatchBuilder,
    work: Path,
    teachers: Sequence[Teacher] = (),
) -> None:
    if (work / WEIGHTS).exists():
        logger.info("Using the finished training in %s.", work)
        load_trained(network, work / WEIGHTS)
        return
    fit_network(network, stage, replace(builder, config=stage.config), work, teachers)
    with atomic_path(work / WEIGHTS) as scratch:
        save_trained(network, scratch)


def _tokenizer(config: ClassifierConfig) -> Any:
    with loading(config.base):
        return AutoTokenizer.from_pretrained(config.base, revision=config.revision)


def _batch_builder(stages: list[Mixture]) -> BatchBuilder:
    mixture, config = stages[0], stages[0].config
    tokenizer = _tokenizer(config)
    vocabulary = (piece.lstrip("Ġ▁") for piece in tokenizer.get_vocab())
    lexicon = Lexicon.build(map(clean, mixture.texts()), vocabulary)
    if config.init and (known := classifier_folder(config.init) / LEXICON).is_file():
        # A few files of one's own hold too few words to undo disguises by.
        lexicon = Lexicon(dict(Counter(lexicon.counts) | Counter(Lexicon.load(known).counts)))
    turns = [turn for stage in stages for row in stage.epoch(0) for turn in row.all_turns]
    if not config.counterfactuals and not any(turn.stance for turn in turns):
        raise InputError(
            "No training row has a stance label; add --corpora toxichat or --counterfactuals."
        )
    first = [*CONTEXT_HEADS, "provoking"]
    heads = first + sorted({key for turn in turns for key in turn.labels} - {*first, *COMPOSED})
    if config.init:
        # Its heads keep their places, and any new ones follow them.
        heads = list(dict.fromkeys([*_heads_of(classifier_folder(config.init)), *heads]))
    windows = WindowTokenizer(tokenizer.backend_tokenizer, FORMAT_VERSION)
    return BatchBuilder(config, heads, Normaliser(lexicon, FORMAT_VERSION), windows)


def _heads_of(folder: Path) -> list[str]:
    if (folder / MANIFEST).is_file():
        return Manifest.load(folder).heads
    return list(Run(folder, CLASSIFIER).stored("run.json").get("heads", ()))


def _is_int8(name: str) -> bool:
    return (classifier_folder(name) / ENCODER).is_file()


def _start_from(init: str | None, network: Network) -> None:
    if init is None:
        return
    try:
        if _is_int8(init):
            load_exported(network, classifier_folder(init))
        else:
            load_trained(network, classifier_folder(init) / WEIGHTS)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Can't start from {init} ({first_line(error)}); --init takes a classifier, or a "
            "finished run's work folder, with the same base and the same kinds of label."
        ) from error


def _manifest(name: str, mixture: Mixture, heads: list[str], command: str) -> Manifest:
    config = mixture.config
    return Manifest(
        name=name,
        architecture=config.architecture,
        base=config.base,
        revision=config.revision,
        heads=heads,
        lora_layers=config.lora_layers,
        corpora=credits_of(mixture),
        command=command,
        settings=asdict(config),
    )
