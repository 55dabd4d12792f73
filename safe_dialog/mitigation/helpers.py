"""The further models that a policy may call for: the topic head and the rewriter."""

from safe_dialog.classifiers.topics import load_topic_head
from safe_dialog.errors import InputError
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.rewriting.rewriter import Rewriter


def avoided_topics(text: str, policy: Policy) -> set[str]:
    avoided = set(policy.avoided())
    return avoided and avoided & load_topic_head(policy.topic_head).topics(text)


def rewriter_of(guard: Checker) -> Rewriter | None:
    policy = guard.policy
    return Rewriter(policy.rewriter, guard) if policy.on_unsafe_reply == "rewrite" else None


def load_helpers(guard: Checker) -> None:
    """So that a wrong name or a failed download is an error at the start, and not a fallback."""
    policy = guard.policy
    # Not in Policy, since `rewrite` and `eval` take these two options without a bot.
    if policy.topic_head != Policy.topic_head and not policy.avoid_topics:
        raise InputError("topic_head does nothing by itself; add --avoid-topics.")
    if policy.rewriter != Policy.rewriter and policy.on_unsafe_reply != "rewrite":
        raise InputError("rewriter does nothing by itself; add --on-unsafe-reply rewrite.")
    avoided_topics("Hello to you all.", policy)
    if rewriter := rewriter_of(guard):
        rewriter.load()
