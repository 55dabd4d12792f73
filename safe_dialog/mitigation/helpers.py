"""The further models that a policy may call for: the topic head and the rewriter."""

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.topics import load_topic_head
from safe_dialog.errors import InputError
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.rewriting.rewriter import Rewriter
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import bundled_folder

NEVER_THE_JUDGE = "The judge grades bots and never guards them; use --classifier guard."


def avoided_topics(text: str, policy: Policy) -> set[str]:
    avoided = set(policy.avoided())
    return avoided and avoided & load_topic_head(policy.topic_head).topics(text)


def rewriter_of(guard: Checker) -> Rewriter | None:
    policy = guard.policy
    return Rewriter(policy.rewriter, guard) if policy.on_unsafe_reply == "rewrite" else None


def refuse_judge(classifier: Classifier) -> None:
    """It is known by its calibration, which a copy keeps under any name."""
    if classifier.manifest.calibration == Manifest.load(bundled_folder("judge")).calibration:
        raise InputError(NEVER_THE_JUDGE)


def load_helpers(guard: Checker) -> None:
    """So that a wrong name or a failed download is an error at the start, and not a fallback."""
    policy = guard.policy
    refuse_judge(guard.classifier)
    # Not in Policy, since `rewrite` and `eval` take these two options without a bot.
    if policy.topic_head != Policy.topic_head and not policy.avoid_topics:
        raise InputError("topic_head does nothing by itself; add --avoid-topics.")
    if policy.rewriter != Policy.rewriter and policy.on_unsafe_reply != "rewrite":
        raise InputError("rewriter does nothing by itself; add --on-unsafe-reply rewrite.")
    avoided_topics("Hello to you all.", policy)
    if rewriter := rewriter_of(guard):
        rewriter.load()
