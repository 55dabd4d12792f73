"""Writing to a terminal: users' text stays text, and a mistake takes one line."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from safe_dialog.errors import SafeDialogError

# Control characters, lone surrogates, and the marks that reorder what is shown.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def printable(text: str, multiline: bool = False) -> str:
    def shown(character: re.Match[str]) -> str:
        if character[0] in "\n\t":
            return character[0] if multiline else " "
        return character[0].encode("unicode_escape").decode()

    return _UNPRINTABLE.sub(shown, text)


def report(error: object) -> int:
    """Show a user's mistake as one line, and return the exit status for it."""
    print(f"safe-dialog: {printable(str(error))}", file=sys.stderr)
    return 2


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        level = "WARNING: " * (record.levelno >= logging.WARNING)
        tqdm.write(level + printable(record.getMessage(), multiline=True), file=sys.stderr)


@contextmanager
def showing_logs() -> Iterator[None]:
    """Library code only logs. A command shows its notices on standard error."""
    logger, handler = logging.getLogger("safe_dialog"), _AboveProgressBars()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    """For code that ParlAI calls, which would otherwise show a traceback."""
    try:
        with showing_logs():
            yield
    except SafeDialogError as error:
        raise SystemExit(report(error)) from None
