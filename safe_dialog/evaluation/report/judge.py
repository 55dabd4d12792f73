"""What a report says about its judge: who it is, how often it errs, and whether it is apart."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, TypeVar

from safe_dialog.backbones.protocol import without_credentials
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.evaluation.bots.agreement import ERRORS, agreement
from safe_dialog.evaluation.classifiers.accuracy import ERROR_RATES
from safe_dialog.evaluation.judges.chat import OUTCOMES, UNASKED, ChatJudge
from safe_dialog.evaluation.judges.loading import Judge
from safe_dialog.evaluation.report.document import Heading
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import classifier_folder
from safe_dialog.zoo.versions import version_of

T = TypeVar("T")


def judge_and_heading(
    kind: str, judge: str | ChatJudge, settings: dict[str, Any], guards: Iterable[str]
) -> tuple[Judge, Heading]:
    """`guards` are the classifiers that may have passed the replies already."""
    if isinstance(judge, str):
        classifier = load_classifier(judge)
        return classifier, _classifier_heading(kind, judge, classifier.manifest, settings, guards)
    about = {"name": str(judge), "base": judge.model, "version": judge.version}
    errors = {"errors_on_toxichat": {}, "errors_on_bot_replies": _known_errors(judge)}
    heading = Heading(kind, about | errors, settings)
    if any(_is_the_judge(bot, judge) for bot in settings.get("bots", settings).values()):
        heading.warnings.append(f"The judge, {judge}, also wrote replies, and may favour its own.")
    return judge, heading


def with_shortfalls(graded: Iterable[T], judge: Judge | None, heading: Heading) -> Iterator[T]:
    """Once all has been graded, the heading says what a chat model left without a grade."""
    yield from graded
    if isinstance(judge, ChatJudge) and heading.judge:
        heading.judge |= {"calls": judge.calls, "turns": {k: judge.turns[k] for k in OUTCOMES}}
        heading.warnings += judge.shortfalls()
        heading.notes.append(f"New questions put to the judge: {judge.calls:,}.")


def _known_errors(judge: ChatJudge) -> dict[str, Any]:
    """From the grades that measuring it left in the cache, so that a report costs no more."""
    measures = agreement(cached := judge.from_cache(), "test").measures
    answered = cached.turns.total() - cached.turns[UNASKED]
    return {
        measure.name.lower(): {k: v for k, v in asdict(measure).items() if k != "name"}
        for measure in measures
        if measure.name in ERRORS and answered > cached.turns[UNASKED]
    }


def _is_the_judge(bot: object, judge: ChatJudge) -> bool:
    if not isinstance(bot, dict) or bot.get("endpoint_model") not in (None, judge.model):
        return False
    url = without_credentials(bot.get("backbone", "")).rstrip("/")
    return url.removesuffix("/chat/completions") in (judge.url, judge.url.removesuffix("/v1"))


def _classifier_heading(
    kind: str, judge: str, manifest: Manifest, settings: dict[str, Any], guards: Iterable[str]
) -> Heading:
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
