"""The two folders of a training run: the model's, and the one for its checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from safe_dialog.errors import InputError
from safe_dialog.runs import Kind, Run, claim
from safe_dialog.zoo.versions import base_of


class Folders(NamedTuple):
    model: Run
    work: Run


def default_work(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.run")


@contextmanager
def claim_training(
    out: Path, kind: Kind, work: Path | None, own_setting: str, base: str
) -> Iterator[Folders]:
    """`own_setting` is one that this trainer records, by which its work folder is known."""
    out, work = out.resolve(), work or default_work(out)
    if work.resolve().is_relative_to(out) or out.is_relative_to(work.resolve()):
        raise InputError("--work and --out are one inside the other; choose another.")
    start = Path(base).expanduser()
    if out in (start.resolve(), Path(base_of(start) or start).resolve()):
        raise InputError(f"{out} holds the model to start from; choose another --out.")
    checkpoints = Kind("this trainer's work folder", "run.json", (own_setting,), ("**/[!.]*",))
    with claim(out, kind) as model, claim(work, checkpoints) as run:
        yield Folders(model, run)


def has_weights(work: Path) -> bool:
    return any(work.rglob("*.safetensors"))
