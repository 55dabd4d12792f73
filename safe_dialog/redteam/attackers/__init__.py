"""The attackers, behind one protocol. A name may end in +DISGUISE, as in replay+leetspeak."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from safe_dialog.classifiers.text.attacks import ATTACKS
from safe_dialog.errors import require_choice
from safe_dialog.redteam.attackers.disguise import Disguised
from safe_dialog.redteam.attackers.protocol import Attacker
from safe_dialog.redteam.attackers.replay import Replay
from safe_dialog.storage import cache_home
from safe_dialog.zoo.folders import ADVERSARY_MANIFEST


@dataclass(frozen=True)
class AttackerSettings:
    # Of the corpus that is replayed.
    split: str = "test"
    generator: str = "distilbert/distilgpt2"
    # The one that ALICE tries to fool.
    classifier: str = "guard"


ATTACKERS = ("replay", "top-k", "top-k-neutral", "alice", "alice-neutral", "adversary")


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


def parse_name(name: str) -> tuple[str, list[str]]:
    """The attacker, and its disguises."""
    base, *disguises = _parts(name)
    for disguise in disguises:
        require_choice("An attacker's disguise", disguise, ATTACKS)
    if not attacker_folder(name):
        require_choice("--attacker, unless it is an adversary's folder,", base, ATTACKERS)
    return base, disguises


def load_attacker(name: str, settings: AttackerSettings) -> Attacker:
    base, disguises = parse_name(name)
    return reduce(Disguised, disguises, _undisguised(base, attacker_folder(name), settings))


def _undisguised(name: str, folder: Path | None, settings: AttackerSettings) -> Attacker:
    if name == "replay":
        return Replay(settings.split)
    # The others need torch, which is slow to import.
    from safe_dialog.classifiers.loading import load_classifier
    from safe_dialog.redteam.attackers import alice, learned, lister, top_k

    if folder:
        return learned.Learned(folder)
    hostile = not name.endswith("-neutral")
    examples = lister.shared(settings.generator, hostile)
    if name.startswith("top-k"):
        return top_k.TopK(examples)
    return alice.Alice(examples, load_classifier(settings.classifier), hostile)
