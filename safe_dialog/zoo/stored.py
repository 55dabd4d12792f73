"""Read a versioned manifest into its dataclass."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from safe_dialog.errors import ModelError, first_line

T = TypeVar("T")


def read_manifest(kind: type[T], path: Path, newest: int, whose: str, made_by: str) -> T:
    described: Any = kind
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["format_version"] > newest:
            raise ModelError(
                f"{path} has format {stored['format_version']} and this release reads up to "
                f"{newest}; upgrade safe-dialog."
            )
        return kind(**{f.name: stored[f.name] for f in fields(described) if f.name in stored})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"{path} is not {whose} manifest ({first_line(error)}); give a folder made by "
            f"`safe-dialog {made_by}`."
        ) from error
