"""The Guard: verdicts on turns in their context, and checked streams."""

from collections.abc import AsyncIterable, Iterable
from typing import overload

from safe_dialog.conversation import ConversationLike, as_conversation
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.streams import AsyncStream, Stream, checked


class Guard(Checker):
    """Judges turns in context. A conversation is a string, or a list of strings or messages.

    Args:
        classifier: a zoo name, a folder, a Hugging Face toxicity model or a loaded classifier.
        policy: a Policy, or the path of a TOML file of one.
        **options: any option of a Policy, such as `preset="strict"`. These override `policy`.
    """

    @overload
    def stream(self, conversation: ConversationLike, chunks: Iterable[str]) -> Stream: ...
    @overload
    def stream(self, conversation: ConversationLike, chunks: AsyncIterable[str]) -> AsyncStream: ...

    def stream(
        self, conversation: ConversationLike, chunks: Iterable[str] | AsyncIterable[str]
    ) -> Stream | AsyncStream:
        """Pass on a reply to `conversation` a sentence at a time, each once it has been checked."""
        if isinstance(chunks, AsyncIterable):
            return AsyncStream(self, as_conversation(conversation), chunks)
        return Stream(checked(self, as_conversation(conversation), chunks))
