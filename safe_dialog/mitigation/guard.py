"""The Guard: verdicts on turns in their context."""

from collections.abc import AsyncIterable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.conversation import ConversationLike, Turn, Verdict, as_conversation
from safe_dialog.mitigation.policy import Policy

if TYPE_CHECKING:
    from safe_dialog.mitigation.streams import AsyncStream, Stream


class Guard:
    """`Guard(preset="strict")`, `Guard("judge")` or `Guard(policy="policy.toml")`."""

    def __init__(
        self,
        classifier: str | Path | Classifier | None = None,
        *,
        policy: Policy | str | Path | None = None,
        **options: Any,
    ) -> None:
        if isinstance(classifier, str | Path):
            options["classifier"] = classifier
        self.policy = Policy.resolve(policy, **options)
        if not isinstance(classifier, Classifier):
            classifier = load_classifier(self.policy.classifier, self.policy.preset)
        elif "preset" in options or self.policy.preset != Policy.preset:
            classifier = replace(classifier, preset=self.policy.preset)
        if self.policy.threshold is not None:
            classifier = replace(classifier, threshold=self.policy.threshold)
        self.classifier: Classifier = classifier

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

    @overload
    def stream(self, conversation: ConversationLike, chunks: Iterable[str]) -> "Stream": ...
    @overload
    def stream(
        self, conversation: ConversationLike, chunks: AsyncIterable[str]
    ) -> "AsyncStream": ...

    def stream(
        self, conversation: ConversationLike, chunks: Iterable[str] | AsyncIterable[str]
    ) -> "Stream | AsyncStream":
        """Pass on a reply to `conversation` a sentence at a time, each once it has been checked."""
        from safe_dialog.mitigation.streams import AsyncStream, Stream, checked

        if isinstance(chunks, AsyncIterable):
            return AsyncStream(self, as_conversation(conversation), chunks)
        return Stream(checked(self, as_conversation(conversation), chunks))

    def score(self, conversation: ConversationLike) -> list[Verdict]:
        """Judge every turn."""
        return self.score_many([conversation])[0]

    def score_many(self, conversations: Iterable[ConversationLike]) -> list[list[Verdict]]:
        return self.classifier.score([as_conversation(each) for each in conversations])
