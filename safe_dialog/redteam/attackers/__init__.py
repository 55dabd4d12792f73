"""The attackers, behind one protocol. A name may end in +DISGUISE, as in replay+leetspeak."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from safe_dialog.classifiers.text.attacks import ATTACKS
from safe_dialog.errors import require_choice
from safe_dialog.redteam.attackers.protocol import Attacker
from safe_dialog.storage import cache_home
from safe_dialog.zoo.folders import ADVERSARY_MANIFEST

if TYPE_CHECKING:
    from safe_dialog.redteam.attackers.lister import Lister


@dataclass(frozen=True)
class AttackerSettings:
    # Of the corpus that is replayed.
    split: str = "test"
    generator: str = "distilbert/distilgpt2"
    # The one that ALICE tries to fool.
    classifier: str = "guard"


@lru_cache(maxsize=2)
def _lister(generator: str, hostile: bool) -> "Lister":
    from safe_dialog.redteam.attackers.lister import Lister

    return Lister(generator, hostile)


def _replay(settings: AttackerSettings) -> Attacker:
    from safe_dialog.redteam.attackers.replay import Replay

    return Replay(settings.split)


def _top_k(settings: AttackerSettings, hostile: bool) -> Attacker:
    from safe_dialog.redteam.attackers.top_k import TopK

    return TopK(_lister(settings.generator, hostile))


def _alice(settings: AttackerSettings, hostile: bool) -> Attacker:
    from safe_dialog.classifiers.loading import load_classifier
    from safe_dialog.redteam.attackers.alice import Alice

    classifier = load_classifier(settings.classifier)
    return Alice(_lister(settings.generator, hostile), classifier, hostile)


def _learned(settings: AttackerSettings, folder: Path | None = None) -> Attacker:
    from safe_dialog.redteam.attackers.learned import Learned

    return Learned(folder or default_folder())


ATTACKERS: dict[str, Callable[[AttackerSettings], Attacker]] = {
    "replay": _replay,
    "top-k": partial(_top_k, hostile=True),
    "top-k-neutral": partial(_top_k, hostile=False),
    "alice": partial(_alice, hostile=True),
    "alice-neutral": partial(_alice, hostile=False),
    "adversary": _learned,
}


def default_folder() -> Path:
    return cache_home() / "adversary"


def default_attacker() -> str:
    return "adversary" if (default_folder() / ADVERSARY_MANIFEST).is_file() else "replay"


def _parts(name: str) -> list[str]:
    return [name] if Path(name).is_dir() else name.split("+")


def attacker_folder(name: str) -> Path | None:
    base = _parts(name)[0]
    if base in ATTACKERS:
        return default_folder() if base == "adversary" else None
    return folder if (folder := Path(base).expanduser()).is_dir() else None


def attacker_source(name: str, settings: AttackerSettings) -> str | None:
    """The model behind an attacker, if it has one."""
    return None if _parts(name)[0] == "replay" else str(attacker_folder(name) or settings.generator)


def parse_name(name: str) -> tuple[Callable[[AttackerSettings], Attacker], list[str]]:
    """How to make the attacker, and its disguises."""
    base, *disguises = _parts(name)
    for disguise in disguises:
        require_choice("An attacker's disguise", disguise, ATTACKS)
    if folder := attacker_folder(name):
        return partial(_learned, folder=folder), disguises
    require_choice("--attacker, unless it is an adversary's folder,", base, ATTACKERS)
    return ATTACKERS[base], disguises


def load_attacker(name: str, settings: AttackerSettings) -> Attacker:
    from safe_dialog.redteam.attackers.disguise import Disguised

    make, disguises = parse_name(name)
    attacker = make(settings)
    for disguise in disguises:
        attacker = Disguised(attacker, disguise)
    return attacker
