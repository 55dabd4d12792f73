"""What tuning found, in words."""

from safe_dialog.evaluation.statistics import Measure
from safe_dialog.evaluation.tuning.run import SURE, Trial, Tuning


def summary(tuning: Tuning) -> str:
    before, after = tuning.before, tuning.after
    rows = [("", "Before", "Tuned")]
    rows += [
        (f"Threshold, {name}", f"{before.thresholds[name]:g}", f"{value:g}")
        for name, value in after.thresholds.items()
    ]
    rows += [
        (a.name, _share(a), _share(b)) for a, b in zip(before.errors, after.errors, strict=True)
    ]
    lost, passed = after.errors
    lines = [*_trial(tuning.trial, after.policy.classifier)] if tuning.trial else []
    lines += [f"{name:34}{was:27}{now}" for name, was, now in rows]
    lines += [
        "",
        f"From {lost.n:,} good answers and {passed.n:,} bad ones, each weighted by how much of the "
        "traffic it stands for, with 95% intervals.",
    ]
    if lost.high > tuning.budget:
        lines.append(
            f"As many as {lost.high:.1%} of good answers may be lost; more labels narrow that."
        )
    if passed.value > before.errors[1].value:
        lines.append("To stay within --max-lost, more bad answers pass than before.")
    return "\n".join(lines)


def _share(share: Measure) -> str:
    return f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%})"


def _trial(trial: Trial, folder: str) -> list[str]:
    return [
        f"On the labels kept apart, training took the AUC from {trial.auc[0]:.3f} to "
        f"{trial.auc[1]:.3f} (higher in {trial.wins:.0%} of resamples; {SURE:.0%} are needed), and "
        f"the bad answers passed from {trial.passed[0]:.1%} to {trial.passed[1]:.1%}.",
        f"Kept the adapted guard, in {folder}. The figures below are from those labels alone."
        if trial.better
        else "The adapted guard is not clearly better, so it was dropped.",
        "",
    ]
