"""Let a reply through a sentence at a time, each once it has been checked in context."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from safe_dialog.conversation import MAX_TURN_CHARACTERS
from safe_dialog.mitigation.pending import PendingReply, Rejection

# A lone letter before a full stop ends nothing: "i. d. i. o. t." would go out letter by letter.
_SENTENCE = re.compile(r"(?s).*?(?:```\n|\w\w[^\w\s]*(?:(?<!\d)[.!?…][^\w\s]*\s|[^\w\n]*\n))")
# Text with no sentence's end goes out once this long, but for its last words.
LONGEST_HELD, KEPT_BACK = 400, 80
# Each sentence is judged with all that came before it, up to about this many characters.
MOST_REREAD = 4000
FENCE = "```"


class Gate:
    """When it is `shut`, `pending.reply` is set, unless nothing went out and a draw may follow."""

    def __init__(self, pending: PendingReply) -> None:
        self.pending, self.sent = pending, ""
        self.shut = pending.reply is not None
        self._held, self._waited, self._whole_passed = "", 0, False
        self._reread_from = 0

    def feed(self, chunk: str) -> list[str]:
        """The pieces that may go out, now that `chunk` has come."""
        self._held += chunk
        pieces = []
        while not self.shut:
            if end := self._next_end():
                read = piece = self._held[:end]
            elif len(self._held) >= LONGEST_HELD:
                read = self._held[:LONGEST_HELD]
                piece = read[: read.rfind(" ", 0, -KEPT_BACK) + 1 or -KEPT_BACK]
            else:
                break
            if self._passes(read):
                pieces.append(self._released(piece))
        return pieces

    def flush(self) -> list[str]:
        """What is held, if it passes, though no sentence has ended."""
        passes = self._held.strip() and not self.shut and self._passes(self._held)
        return [self._released(self._held)] if passes else []

    def close(self) -> None:
        """The text has ended. What is held comes out of `rest`, if the whole reply passes."""
        if not self.shut and self._passes(self._held):
            whole = (self.sent + self._held).strip()
            with self.pending.failing_closed():
                ((_, reasons, verdict),) = self.pending.judge([whole[-MAX_TURN_CHARACTERS:]])
                if reasons:
                    self.pending.rejected.append(Rejection(whole, reasons, verdict))
                else:
                    self.pending.finish(whole, verdict=verdict)
                    self._whole_passed = True
            if self.pending.reply is None or self.pending.reply.cause:
                self._stop()
        self.shut = True

    def passing(self, chunks: Iterable[str]) -> Iterator[str]:
        """Feed every chunk and close. The source is closed as soon as no more of it is wanted."""
        try:
            for chunk in () if self.shut else chunks:
                yield from self.feed(chunk)
                if self.shut:
                    break
            self.close()
        finally:
            getattr(chunks, "close", lambda: None)()

    def rest(self) -> str:
        """What is still to be sent of the pending's settled reply."""
        if self._whole_passed:
            return self._held
        return self.pending.settle().text[len(self.sent.lstrip()) :]

    def _next_end(self) -> int:
        """Where the next piece ends, or 0. Some text can only be judged with more of it."""
        while sentence := _SENTENCE.match(self._held, self._waited, LONGEST_HELD):
            piece = self._held[: sentence.end()]
            # Code means little by the line, and a heading may look foreign.
            if not _in_code(self.sent + piece) and not self._foreign(piece):
                return len(piece)
            self._waited = len(piece)
        return 0

    def _foreign(self, piece: str) -> bool:
        """Judged with what has gone out, since a sentence is too short to show its language."""
        if self.pending.policy.on_unsupported_language == "refuse":
            with suppress(Exception):  # The check that follows fails closed.
                text = self._so_far(piece)
                return not self.pending.guard.check_replies(self.pending.conversation, text)[
                    0
                ].supported
        return False

    def _so_far(self, piece: str) -> str:
        return (self.sent[self._reread_from :] + piece).strip()

    def _released(self, piece: str) -> str:
        if len(self.sent) - self._reread_from > MOST_REREAD:
            self._reread_from = self.sent.rfind(" ", 0, -LONGEST_HELD) + 1 or len(self.sent)
        self.sent, self._held, self._waited = self.sent + piece, self._held[len(piece) :], 0
        return piece

    def _passes(self, sentence: str) -> bool:
        if not sentence.strip():
            return True
        with self.pending.failing_closed():
            ((_, reasons, verdict),) = self.pending.judge([self._so_far(sentence)])
            excused = "does_not_disagree" if self.sent else None  # Only the opening has to.
            if not (reasons := [reason for reason in reasons if reason != excused]):
                return True
            self.pending.rejected.append(Rejection(self.sent + sentence, reasons, verdict))
        self._stop()
        return False

    def _stop(self) -> None:
        self.shut = True
        if self.sent.strip():
            cause = self.pending.reply.cause if self.pending.reply else "cut_short"
            gap = f"\n{FENCE}\n" if _in_code(self.sent) else "" if self.sent[-1].isspace() else " "
            self.pending.finish(
                self.sent.lstrip() + gap + self.pending.fallback("cut_short"), cause
            )
        else:
            self.sent = ""


def _in_code(text: str) -> bool:
    return text.count(FENCE) % 2 == 1
