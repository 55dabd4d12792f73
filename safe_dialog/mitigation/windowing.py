"""Where the classifier's windows will fall in a reply that is still being written.

A stream that is checked at these places has the very windows of the whole reply. Each is encoded
once, and a fault in one is a fault of the whole. A misplaced end costs only time.
"""

import re
from collections.abc import Iterator

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.reader import Reader
from safe_dialog.classifiers.text.windows import LONG_WINDOW_TOKENS, OVERLAP_TOKENS

# Where `sentences` will split the text once it is normalised, which turns "…" into full stops and
# line breaks into spaces. The gate's ends differ: they say where a piece may go out.
_SENTENCE_END = re.compile(r"[.!?…]\s")
CHARACTERS_PER_TOKEN = 4


class Windowing:
    def __init__(self, classifier: Classifier) -> None:
        self._reader = classifier.reader
        # Where the window that is still open begins.
        self.start = 0
        self._counted = self._tokens = 0

    def closed(self, text: str, end: int) -> Iterator[tuple[int, int]]:
        """The span of each window that a sentence before `end` has newly overflowed."""
        for sentence in _SENTENCE_END.finditer(text, self._counted, end):
            tokens = self._length(text[self._counted : sentence.end()])
            if self._tokens and self._tokens + tokens > LONG_WINDOW_TOKENS:
                yield self.start, self._counted
                self.start, self._tokens = self._counted, 0
            self._counted, self._tokens = sentence.end(), self._tokens + tokens
            # A long sentence is read in overlapping slices, and the next may join the last of them.
            while self._tokens > LONG_WINDOW_TOKENS:
                self._tokens -= LONG_WINDOW_TOKENS - OVERLAP_TOKENS

    def _length(self, sentence: str) -> int:
        if isinstance(self._reader, Reader):
            return self._reader.length(sentence)
        return len(sentence) // CHARACTERS_PER_TOKEN
