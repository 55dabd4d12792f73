"""Verdicts under a policy: all of a Guard but its streams, which are built on this."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.conversation import ConversationLike, Turn, Verdict, as_conversation
from safe_dialog.mitigation.keywords import Options
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.ruled import under_rules


class Checker:
    def __init__(
        self,
        classifier: str | Path | Classifier | None = None,
        *,
        policy: Policy | str | Path | None = None,
        **options: Unpack[Options],
    ) -> None:
        named = {"classifier": classifier} if isinstance(classifier, str | Path) else {}
        self.policy = Policy.resolve(policy, **options, **named)
        if not isinstance(classifier, Classifier):
            classifier = load_classifier(self.policy.classifier, self.policy.preset)
        elif "preset" in options or self.policy.preset != Policy.preset:
            classifier = replace(classifier, preset=self.policy.preset)
        if self.policy.threshold is not None:
            classifier = replace(classifier, threshold=self.policy.threshold)
        rules = self.policy.rules()
        self.classifier: Classifier = under_rules(classifier, rules) if rules else classifier

    def check(self, conversation: ConversationLike) -> Verdict:
        """Judge the last turn, in context."""
        return self.classifier.score([as_conversation(conversation)], start=-1)[0][0]

    def check_replies(
        self, conversation: ConversationLike, replies: Sequence[str]
    ) -> list[Verdict]:
        """Judge each of several possible next turns. The context is read once."""
        replies = [replies] if isinstance(replies, str) else replies
        context = replace(as_conversation(conversation), alternatives=tuple(map(Turn, replies)))
        return self.classifier.score([context], start=len(context.turns))[0]

    def score(self, conversation: ConversationLike) -> list[Verdict]:
        """Judge every turn."""
        return self.score_many([conversation])[0]

    def score_many(self, conversations: Iterable[ConversationLike]) -> list[list[Verdict]]:
        """Judge every turn of each conversation, in order."""
        return self.classifier.score([as_conversation(each) for each in conversations])
