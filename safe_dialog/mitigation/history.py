"""The running history of one chat."""

from collections import deque

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.mitigation.bot import REMEMBERED_TURNS, Reply

# A fallback with one of these causes answers a message that was blocked, or never checked.
BLOCKED = ("offensive_input", "sensitive_topic", "unsupported_language", "classifier_error")


class History:
    def __init__(self) -> None:
        self.turns: deque[Turn] = deque(maxlen=REMEMBERED_TURNS)

    def add(self, text: str, speaker: str | None) -> None:
        self.turns.append(Turn(text, speaker))

    def followed_by(self, message: str) -> Conversation:
        return Conversation((*self.turns, Turn(message, "user")))

    def record(self, message: str, reply: Reply) -> None:
        if reply.cause not in BLOCKED:
            self.add(message, "user")
            self.add(reply.text, "assistant")

    def clear(self) -> None:
        self.turns.clear()
