"""Running other people's code, which may not be thread-safe, may print, and may raise anything."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from threading import RLock

from safe_dialog.errors import SafeDialogError, first_line

_ONE_AT_A_TIME = RLock()


@contextmanager
def foreign_code(raised: type[SafeDialogError], what: str, fix: str) -> Iterator[None]:
    with _ONE_AT_A_TIME, redirect_stdout(sys.stderr):
        try:
            yield
        except SafeDialogError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {first_line(error)}{_place(error)}"
            raise raised(f"{what} ({cause}); {fix}.") from error


def _place(error: BaseException) -> str:
    """The last line of the user's own that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (sys.prefix, sys.base_prefix, os.path.dirname(__file__), "<")
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    return f", in {os.path.basename(own[-1].filename)}, line {own[-1].lineno}" if own else ""
