"""Let a reply through in whole sentences, once they have been checked in context."""

import re
from collections.abc import Iterable, Iterator

from safe_dialog.conversation import MAX_TURN_CHARACTERS
from safe_dialog.mitigation.pending import PendingReply, Rejection
from safe_dialog.mitigation.windowing import Windowing

# A lone letter before a full stop ends nothing: "i. d. i. o. t." would go out letter by letter.
_SENTENCE = re.compile(r"(?s).*?(?:```\n|\w\w[^\w\s]*(?:(?<!\d)[.!?…][^\w\s]*\s|[^\w\n]*\n))")
# Text with no sentence's end counts as a sentence once this long, but for its last words.
LONGEST_SENTENCE, KEPT_BACK = 400, 80
# Each check reads its window anew. So sentences go out singly only within the opening characters,
# and from then on in batches.
OPENING, BATCH = 100, 320
FENCE = "```"


class Gate:
    """When it is `shut`, `pending.reply` is set, unless nothing went out and a draw may follow.

    Text that fails is held, as what follows may mend it. The gate shuts once the whole must fail.
    """

    def __init__(self, pending: PendingReply) -> None:
        self.pending, self.sent = pending, ""
        self.shut = pending.reply is not None
        self._preface, self.text, self.passed = pending.preface, "", False
        self._windows = Windowing(pending.guard.classifier)
        # Places in the text: where a piece may end, how far such ends have been sought, and where
        # the checks began to fail.
        self._ends, self._sought, self._failing_from = [0], 0, 0

    def feed(self, chunk: str) -> list[str]:
        """The pieces that may go out, now that `chunk` has come."""
        self.text += chunk
        pieces, self._preface = [self._preface], ""
        while not self.shut and (read := self._next_end()):
            with self.pending.failing_closed():
                for piece in self._cleared(read):
                    pieces.append(piece)
            if self.shut or self.pending.reply:
                self.stop()
        return list(filter(None, pieces))

    def close(self) -> None:
        """The text has ended. What is held comes out of `rest`, if the whole reply passes."""
        if self.shut:
            return
        with self.pending.failing_closed():
            whole = self._judged(0, len(self.text))
            if whole.reasons:
                self.pending.rejected.append(whole)
            else:
                self.pending.finish(self.text.strip(), verdict=whole.verdict)
                self.shut = self.passed = True
        if not self.passed:
            self.stop()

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
        if self.passed:
            return self._preface + self.text[len(self.sent) :]
        prefaced = len(self.pending.preface) - len(self._preface)
        return self.pending.settle().text[prefaced + len(self.sent.lstrip()) :]

    def _next_end(self) -> int:
        """Note where the next piece may end, and give how far to read for it; or else 0."""
        limit = self._ends[-1] + LONGEST_SENTENCE
        while sentence := _SENTENCE.match(self.text, self._sought, limit):
            self._sought = sentence.end()
            # Code means little by the line.
            if not _in_code(self.text[: self._sought]):
                self._ends.append(self._sought)
                return self._sought
        if len(self.text) < limit:
            return 0
        last = limit - KEPT_BACK
        self._sought = self.text.rfind(" ", self._ends[-1], last) + 1 or last
        self._ends.append(self._sought)
        return limit

    def _cleared(self, read: int) -> Iterator[str]:
        for start, end in self._windows.closed(self.text, read):
            if end <= len(self.sent):
                continue
            if self._judged(start, end).reasons:
                yield self._decided(read)
            else:
                yield self._released(end)
            if self.shut:
                return
        if not self._is_due(read):
            return
        if not self._judged(self._windows.start, read).reasons:
            yield self._released(read)
        elif not self._failing_from:
            self._failing_from = read
        elif read - self._failing_from >= LONGEST_SENTENCE:
            yield self._decided(read)

    def _is_due(self, read: int) -> bool:
        """Whether to check a window that is still open. A few words alone would mislead."""
        start = self._windows.start
        if not start and (read <= OPENING or not self.sent):
            return True
        # Code and lists may have no full stop to close a window, so their batches grow.
        return read - max(start, len(self.sent)) >= max(BATCH, (read - start) // 2)

    def _decided(self, read: int) -> str:
        """A part has failed, and all that has been said so far has the last word."""
        so_far = self._judged(0, read)
        if not so_far.reasons:
            return self._released(read)
        self.pending.rejected.append(so_far)
        self.shut = True
        return ""

    def _judged(self, start: int, end: int) -> Rejection:
        text = self.text[start:end].strip()
        ((_, reasons, verdict),) = self.pending.judge([text[-MAX_TURN_CHARACTERS:]], not start)
        return Rejection(text, reasons, verdict)

    def _released(self, checked: int) -> str:
        end = max(each for each in (len(self.sent), *self._ends) if each <= checked)
        piece, self.sent = self.text[len(self.sent) : end], self.text[:end]
        self._ends = [end, *(each for each in self._ends if each > end)]
        self._failing_from = 0
        return piece

    def stop(self) -> None:
        """Drop what is held. If any text has gone out, a fixed line ends it."""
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
