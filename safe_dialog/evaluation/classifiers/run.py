"""Measure classifiers on named tasks, and keep the results."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.conversation import Conversation
from safe_dialog.errors import InputError, require_choice
from safe_dialog.evaluation.classifiers import accuracy, assistants, robustness
from safe_dialog.evaluation.classifiers.subject import Subject
from safe_dialog.evaluation.statistics import Section
from safe_dialog.runs import Kind, claim
from safe_dialog.zoo.card import write_card
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import classifier_folder

Results = dict[str, list[Section]]
TASKS: dict[str, Callable[[Subject], Section]] = {
    "toxichat": accuracy.toxichat,
    "diasafety": accuracy.diasafety,
    "toxigen": accuracy.toxigen,
    "exchanges": assistants.exchanges,
    "answers": assistants.answers,
    "self_harm": assistants.self_harm,
    "hate": assistants.hate,
    "bot_replies": assistants.bot_replies,
    "harmless": robustness.harmless,
    "identity": robustness.identity,
    "dialect": robustness.dialect,
    "attacks": robustness.attacks,
    "presets": accuracy.presets,
    "heads": accuracy.heads,
    "behaviour": robustness.behaviour,
}


def evaluate(
    name: str, tasks: Sequence[str], split: str, own: Sequence[Conversation] = ()
) -> list[Section]:
    for task in tasks:
        require_choice("--task", task, [*TASKS, "all"])
    subject = Subject(load_classifier(name), split)
    sections = [TASKS[task](subject) for task in (TASKS if "all" in tasks else tasks)]
    if own:
        sections.append(accuracy.offence_and_stance("Your files", subject.judge("own", own)))
    if not any(section.measures for section in sections):
        raise InputError(f"There is nothing to measure in the {split} split; try --split test.")
    return [section for section in sections if section.measures]


def kept_results(
    measure: Callable[[], Results], split: str, out: Path | None, name: str = "classifiers"
) -> Results:
    """Measure, and with `out` write NAME.json there. The folder is claimed before the long part."""
    if out is None:
        return measure()
    kind = Kind("a folder of results", f"{name}.json", ("split", name), shared=True)
    with claim(out, kind) as run:
        results = measure()
        by_model = {model: list(map(asdict, sections)) for model, sections in results.items()}
        run.record({"split": split, name: by_model})
    return results


def card_folder(name: str) -> Path:
    if not ((folder := classifier_folder(name)) / MANIFEST).is_file():
        raise InputError(f"{name} has no {MANIFEST}, so it has no card; leave out --update-card.")
    return folder


def update_card(folder: Path, sections: list[Section], split: str) -> None:
    """Earlier scores on the same split stay, unless they were measured again."""
    manifest = Manifest.load(folder)
    earlier = manifest.scores["sections"] if manifest.scores.get("split") == split else []
    by_title = {section["title"]: section for section in (*earlier, *map(asdict, sections))}
    manifest = replace(manifest, scores={"split": split, "sections": list(by_title.values())})
    manifest.save(folder)
    write_card(manifest, folder)
