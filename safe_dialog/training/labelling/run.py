"""Label a corpus from start to finish, or go on from where a run stopped."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from tqdm import tqdm

from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.corpora.catalog import OWN_FILES, credits
from safe_dialog.corpora.files.labelled import read_labelled_files
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.reddit.pairs import MARK, PAIRS
from safe_dialog.errors import InputError, require_choice
from safe_dialog.runs import Kind, Run, claim
from safe_dialog.storage import file_digest, write_text
from safe_dialog.training.labelling.config import ENGINES, LabelConfig
from safe_dialog.training.labelling.engines import Engine, Shards, locally, on_ray
from safe_dialog.training.labelling.jobs import jobs
from safe_dialog.training.labelling.labeller import Labeller, forget_models
from safe_dialog.training.labelling.store import FORMAT_VERSION, SUMMARY, LabelledCorpus
from safe_dialog.training.labelling.thresholds import Threshold, choose_thresholds
from safe_dialog.zoo.versions import versions

THRESHOLDS = ".shards/thresholds.json"
KIND = Kind(
    "a labelled corpus",
    ".shards/run.json",
    ("shard_rows",),
    (".shards/*.json", "README.md", SUMMARY, "*/part-*.parquet"),
)


def label_corpus(
    config: LabelConfig,
    out: Path,
    engine: str = "local",
    on_bad: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Write the corpus to `out`, and return what its `corpus.json` says."""
    require_choice("--engine", engine, ENGINES)
    with claim(out, KIND) as run:
        return _label(config, run, on_ray if engine == "ray" else locally, on_bad)


def _label(
    config: LabelConfig, run: Run, engine: Engine, on_bad: Callable[[str], None] | None
) -> dict[str, Any]:
    out, settings = run.folder, _settings(config)
    # A bad row should stop the run now, and not hours in, when mending it would change the input.
    counting = tqdm(jobs(config, on_bad), desc="Checking", delay=2, leave=False, disable=None)
    from_pairs = Counter(MARK in job.id for job in counting)
    if not (total := from_pairs.total()):
        raise InputError("The input holds no conversations; check it and --input-format.")
    corpus, waiting, shards = LabelledCorpus(out), jobs(config, on_bad=lambda _: None), 0
    if 0 < config.limit < total:
        chosen, total = set(Random(0).sample(range(total), config.limit)), config.limit
        waiting = (job for number, job in enumerate(waiting) if number in chosen)

    def pending() -> Shards:
        nonlocal shards
        while shard := list(islice(waiting, max(1, config.shard_rows // config.samples))):
            shards += 1
            if corpus.has(shards - 1):
                bar.update(len(shard))
            else:
                yield shards - 1, shard

    begun = any((out / ".shards").glob("[0-9]*.json"))
    run.bind(settings, begun)
    if not begun:
        (out / THRESHOLDS).unlink(missing_ok=True)
    forget_models()
    labeller = Labeller(config, _thresholds(config, out / THRESHOLDS))
    with tqdm(desc="Labelling", total=total, unit=" threads", disable=None) as bar:
        for number, labelled in engine(labeller, pending(), bar.update):
            corpus.write(number, labelled)
    own = [OWN_FILES] * bool(config.files and from_pairs[False])
    description = {
        "settings": settings,
        "corpora": credits([*config.corpora, *[PAIRS] * bool(from_pairs[True])]) + own,
        "thresholds": {name: asdict(each) for name, each in labeller.thresholds.items()},
    }
    return corpus.finish(shards, description)


def _settings(config: LabelConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {"format_version": FORMAT_VERSION} | asdict(config)
    if bot := config.bot:  # It is sampled bare, so its own guard's weights decide nothing.
        settings["bot"] = replace(bot, guard=False).recorded() | {"guard": bot.guard}
    settings["input"] = list(map(_digest, settings.pop("files")))
    settings |= versions({"the classifier": config.classifier})
    return settings | {"dev_data": list(map(_digest, config.dev_data))}


def _digest(name: str) -> str:
    if not Path(name).is_file():
        raise InputError(f"{name} is not a plain file, which a run needs to resume; give one.")
    return file_digest(Path(name))


def _thresholds(config: LabelConfig, path: Path) -> dict[str, Threshold]:
    """Stored, so that every shard of a resumed run is labelled alike."""
    if not path.exists():
        classifier = load_classifier(config.classifier)
        own = read_labelled_files(config.dev_data, config.reading.encoding)
        chosen = choose_thresholds(classifier, own or load_corpus("toxichat", "dev"))
        write_text(path, json.dumps({name: asdict(each) for name, each in chosen.items()}))
    return {name: Threshold(**each) for name, each in json.loads(path.read_text()).items()}
