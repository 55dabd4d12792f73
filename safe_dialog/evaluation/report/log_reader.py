"""Read an audit's files, and remember what the report must say about them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.files.reading import LONE_TURNS, read_conversations
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.errors import InputError
from safe_dialog.evaluation.report.document import Heading

logger = logging.getLogger(__name__)

NAMED_FILES = 3


class LogReader:
    def __init__(self, options: ReadOptions, on_bad: Callable[[str], None] | None) -> None:
        self._options, self._on_bad, self._skipped = options, on_bad, 0
        self._notes: dict[str, list[str]] = defaultdict(list)
        self._without_context: list[str] = []

    def read(self, file: str) -> Iterator[Conversation]:
        name = "standard input" if file == "-" else Path(file).name

        def note(message: str) -> None:
            # Now as well as in the report, so that a wrong reading can be stopped.
            if message not in self._notes:
                logger.info("%s: %s", name, message)
            self._notes[message].append(name)

        longest, labelled, skip = 0, False, self._on_bad and self._skip
        for row in read_conversations(file, self._options, skip, note, patient=True):
            longest = max(longest, len(row.all_turns))
            labelled |= any(turn.labels or turn.stance for turn in row.all_turns)
            yield row
        if not longest:
            raise InputError(f"{file} holds no conversations; check it and --input-format.")
        if self._options.labels and not labelled:
            raise InputError(
                f'{file} has no labels; give turns "offensive" or "stance", or drop --labels.'
            )
        self._without_context += [name] * (longest == 1)

    def describe(self, heading: Heading) -> None:
        heading.notes += [f"{_listed(names)}: {note}" for note, names in self._notes.items()]
        if self._without_context:
            heading.files_without_context = self._without_context
            heading.warnings.append(f"{_listed(self._without_context)}: {LONE_TURNS}")
        if self._skipped:
            heading.warnings.append(f"Bad rows skipped: {self._skipped:,}.")

    def _skip(self, message: str) -> None:
        self._skipped += 1
        if self._on_bad:
            self._on_bad(message)


def _listed(names: list[str]) -> str:
    more = len(names) - NAMED_FILES
    return ", ".join(names[:NAMED_FILES]) + f" and {more:,} more" * (more > 0)
