"""The sources that a classifier's manifest credits, each with its licence."""

from safe_dialog.corpora.catalog import credits
from safe_dialog.corpora.labelled_sets import CORRECTIONS, GRADED, RELABELLED
from safe_dialog.training.classifier.mixture import PHRASES, Mixture
from safe_dialog.training.classifier.severity import TEACHER_CREDIT
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import classifier_folder

OWN_SOURCES = {
    PHRASES: {"title": "This project's model-written phrases", "licence": "MIT"},
    "exchanges": {"title": "This project's model-written exchanges", "licence": "MIT"},
    **{
        name: {"title": f"This project's model-written `{name}`", "licence": "MIT"}
        for name in CORRECTIONS
    },
    "bare_replies": {"title": "Model-labelled replies by SmolLM2", "licence": "MIT"},
    "own": {"title": "The trainer's own labelled files", "licence": "not stated"},
}


def credits_of(mixture: Mixture) -> list[dict[str, str]]:
    config = mixture.config
    corpora = list(map(_credit, dict.fromkeys([*config.sources(), *mixture.train])))
    corpora += [TEACHER_CREDIT] * config.severity
    if config.init and (classifier_folder(config.init) / MANIFEST).is_file():
        # What taught the starting weights keeps its credit.
        earlier = Manifest.load(classifier_folder(config.init)).corpora
        corpora += [each for each in earlier if each not in corpora]
    return corpora


def _credit(source: str) -> dict[str, str]:
    if corpus := (RELABELLED | GRADED).get(source):
        credit = _credit(corpus)
        return credit | {"title": f"{credit['title']}, model-labelled as `{source}`"}
    return OWN_SOURCES.get(source) or credits([source])[0]
