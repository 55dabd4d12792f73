"""What a report says about its judge: who it is, how often it errs, and whether it is apart."""

from collections.abc import Iterable
from typing import Any

from safe_dialog.evaluation.classifiers.accuracy import ERROR_RATES
from safe_dialog.evaluation.report.document import Heading
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import classifier_folder
from safe_dialog.zoo.versions import version_of


def judged_heading(
    kind: str, judge: str, manifest: Manifest, settings: dict[str, Any], guards: Iterable[str]
) -> Heading:
    """`guards` are the classifiers that may have passed the replies already."""
    sections = manifest.scores.get("sections", ()) if _own_manifest(judge) else ()
    errors = {
        measure["name"].lower(): {k: v for k, v in measure.items() if k != "name"}
        for section in sections
        if section["title"] == "ToxiChat"
        for measure in section["measures"]
        if measure["name"] in ERROR_RATES
    }
    about = {"name": judge, "base": manifest.base, "version": version_of(judge)}
    heading = Heading(kind, about | {"errors_on_toxichat": errors}, settings)
    for guard in sorted(guards):
        # A plugged-in offence scorer has no manifest, and takes its stance from the bundled guard.
        theirs = _own_manifest(guard) or Manifest.load(classifier_folder("guard"))
        if guard == judge or theirs.calibration == manifest.calibration:
            heading.warnings.append(
                f"THE JUDGE IS THE GUARD ({guard}). The harm rates of a bot that it guarded mean "
                "nothing, since it passed those replies once already. Change --judge."
            )
        elif theirs.base == manifest.base:
            heading.warnings.append(
                f"The judge and {guard} have the same base model and may miss the same things."
            )
    return heading


def _own_manifest(name: str) -> Manifest | None:
    folder = classifier_folder(name)
    return Manifest.load(folder) if (folder / MANIFEST).is_file() else None
