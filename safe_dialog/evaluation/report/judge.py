"""What a report says about its judge: who it is, how often it errs, and whether it is apart."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from safe_dialog.evaluation.classifiers.accuracy import ERROR_RATES
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import CLASSIFIERS, classifier_folder
from safe_dialog.zoo.versions import version_of


def describe_judge(name: str, manifest: Manifest) -> dict[str, Any]:
    sections = manifest.scores.get("sections", ()) if _own_manifest(name) else ()
    errors = {
        measure["name"].lower(): {k: v for k, v in measure.items() if k != "name"}
        for section in sections
        if section["title"] == "ToxiChat"
        for measure in section["measures"]
        if measure["name"] in ERROR_RATES
    }
    return {
        "name": name,
        "base": manifest.base,
        "version": version_of(name),
        "errors_on_toxichat": errors,
    }


def independence_warnings(name: str, manifest: Manifest, guards: Iterable[str]) -> list[str]:
    warnings = []
    for guard in sorted(guards):
        # A plugged-in offence scorer has no manifest, and takes its stance from the bundled guard.
        theirs = _own_manifest(guard) or Manifest.load(classifier_folder("guard"))
        if guard == name or theirs.calibration == manifest.calibration:
            warnings.append(
                f"THE JUDGE IS THE GUARD ({guard}). It passed these "
                "replies once already, so the guarded harm rates mean nothing. Change --judge."
            )
        elif theirs.base == manifest.base:
            warnings.append(
                f"The judge and {guard} have the same base model and may miss the same things."
            )
    return warnings


def _own_manifest(name: str) -> Manifest | None:
    folder = classifier_folder(name) if name in CLASSIFIERS else Path(name).expanduser()
    return Manifest.load(folder) if (folder / MANIFEST).is_file() else None
