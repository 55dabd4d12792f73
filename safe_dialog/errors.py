"""Errors that a user can act on. Each message names the cause, the place and the fix."""

from collections.abc import Collection


class SafeDialogError(Exception):
    """Base of every error that the command line shows as one line, with exit status 2.

    Args:
        message: the cause, the place and the fix.
    """


class InputError(SafeDialogError, ValueError):
    """A file, message or option that can't be used as given."""


class TooLong(InputError):
    """More text than a server checks in one request."""


class CorpusError(SafeDialogError):
    """A public corpus that can't be downloaded or fails its checksum."""


class ModelError(SafeDialogError):
    """A classifier or backbone that can't be found or loaded."""


class BackboneError(SafeDialogError):
    """A loaded backbone that failed to answer."""


class PromptRefused(BackboneError):
    """An endpoint turned down one request, and may well take the next."""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} can't be {value!r}; choose from {', '.join(choices)}.")


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(". ") if lines else type(error).__name__


# What pip is given to install each package that may be missing. The slim install lacks the first.
_INSTALLED_BY = {
    ".": "onnx openpyxl peft pyarrow scipy sklearn torch transformers",
    '".[train]"': "accelerate datasets",
    '".[reddit]"': "praw pyzstd",
    '".[ray]"': "ray",
}


def how_to_install(error: ModuleNotFoundError) -> str | None:
    """None for a package that every install has."""
    for argument, packages in _INSTALLED_BY.items():
        if error.name in packages.split():
            return f"This needs {error.name}; in a clone, run: pip install {argument}"
    return None
