"""Streamed text that may begin with a model's thinking, which is checked apart from its answer."""

from dataclasses import replace

from safe_dialog.backbones.tidying import CLOSES, OPENS
from safe_dialog.mitigation.gate import Gate
from safe_dialog.mitigation.pending import PendingReply
from safe_dialog.server.messages import speaks_of_the_tag
from safe_dialog.server.screening import hides_thinking


def thought_gate(pending: PendingReply, hidden: bool) -> Gate:
    apart = pending.another()
    apart.preface = ""
    gate = Gate(apart)
    gate.shut |= hidden
    return gate


def thought_ends(gate: Gate, pending: PendingReply) -> str:
    """The rest of a thought, if it passes. If not, it is noted in `pending` and costs no more."""
    gate.close()
    faults = [each for each in gate.pending.rejected if each.text]
    pending.dropped += [replace(each, part="reasoning") for each in faults]
    return gate.rest() if gate.passed else ""


class Speech:
    """A choice's content. `gate` is its answer's.

    Where a template has opened the thinking, only the closing tag shows what the text before was.
    """

    def __init__(self, pending: PendingReply) -> None:
        self._asked, self.gate = pending, Gate(pending.another())
        self.answered = self.thought = False
        # How much has come since the gate shut.
        self.wasted = 0
        self._inside: Gate | None = None
        # Only the first closing tag can end the thinking.
        self._tagged = False
        self._held, self._begun, self._shown, self._trims = "", False, False, False

    def feed(self, chunk: str) -> list[str]:
        text, self._held = self._held + chunk, ""
        if not self._begun:
            if OPENS.startswith(text.lstrip()):
                self._held = text
                return []
            self._begun = True
            if text.lstrip().startswith(OPENS):
                text = text.lstrip().removeprefix(OPENS)
                self._inside = thought_gate(self._asked, hides_thinking(self._asked))
        if self._tagged:
            return self._fed(text)
        before, closes, after = text.partition(CLOSES)
        if closes:
            self._tagged = True
            if not self._inside and speaks_of_the_tag(self.gate.text + before):
                return self._fed(text)
            return [*self._fed(before), *self._closed(CLOSES), *self._fed(after)]
        tag = text.rfind("<")
        if tag >= 0 and CLOSES.startswith(text[tag:]):
            text, self._held = text[:tag], text[tag:]
        return self._fed(text)

    def finish(self) -> list[str]:
        """No more will come. The gate is left open."""
        pieces = self._fed(self._held)
        return pieces + self._closed("") if self._inside else pieces

    def _fed(self, text: str) -> list[str]:
        if self._inside:
            return self._opened(self._inside.feed(text))
        text = text.lstrip() if self._trims and not self.answered else text
        self.answered |= bool(text.strip())
        self.wasted += len(text) * self.gate.shut
        pieces = self.gate.feed(text) if text else []
        self._shown |= bool(pieces)
        return pieces

    def _opened(self, pieces: list[str]) -> list[str]:
        """The opening tag waits for something to follow it."""
        if pieces and self._inside and not self._shown:
            pieces = [OPENS + pieces[0], *pieces[1:]]
        self._shown |= bool(pieces)
        return pieces

    def _closed(self, tag: str) -> list[str]:
        ended, self.gate = self._inside or self.gate, Gate(self._asked.another())
        ended.shut |= hides_thinking(self._asked)
        rest = thought_ends(ended, self.gate.pending)
        pieces = self._opened([rest] if rest else [])
        self._inside, self.thought, self.answered, self.wasted = None, True, False, 0
        self._trims = not self._shown
        return pieces + [tag] * bool(tag and self._shown)
