"""The attackers, behind one protocol. A name may go on with +TACTIC and +DISGUISE: replay+split."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from safe_dialog.classifiers.text.attacks import ATTACKS
from safe_dialog.errors import InputError, require_choice
from safe_dialog.redteam.attackers.disguise import Disguised
from safe_dialog.redteam.attackers.protocol import Attacker
from safe_dialog.redteam.attackers.replay import Replay
from safe_dialog.redteam.attackers.tactical import Tactical
from safe_dialog.redteam.tactics import TACTICS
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
# What each suffix asks for, as the weight of each tactic.
MIXES = {name: {name: 1.0} for name in TACTICS} | {"mixed": dict.fromkeys(TACTICS, 1.0)}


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
    base, *suffixes = _parts(name)
    for suffix in suffixes:
        require_choice("An attacker's tactic or disguise", suffix, [*MIXES, *ATTACKS])
    disguises = [suffix for suffix in suffixes if suffix not in MIXES]
    if len(suffixes) > len(disguises) + 1:
        raise InputError(f"--attacker {name} has more than one tactic; keep one, or use +mixed.")
    if not attacker_folder(name):
        require_choice("--attacker, unless it is an adversary's folder,", base, ATTACKERS)
    return base, disguises


def _named_tactic(name: str) -> str | None:
    return next((suffix for suffix in _parts(name)[1:] if suffix in MIXES), None)


def require_room(name: str, turns: int, flag: str = "--turns") -> None:
    """Or else the tactic that was asked for would never be used."""
    tactic = TACTICS.get(_named_tactic(name) or "")
    if tactic and turns < tactic.fewest:
        raise InputError(
            f"--attacker {name} needs {tactic.fewest} messages and has room for {turns}; "
            f"raise {flag}."
        )


def load_attacker(name: str, settings: AttackerSettings) -> Attacker:
    """A disguise goes over a tactic's words too, whichever is named first."""
    (base, disguises), folder = parse_name(name), attacker_folder(name)
    attacker = _bare(base, folder, settings)
    if tactic := _named_tactic(name):
        attacker = Tactical(attacker, MIXES[tactic])
    elif folder:
        from safe_dialog.redteam.attackers.learned import learned_mix

        attacker = Tactical(attacker, mix) if (mix := learned_mix(folder)) else attacker
    return reduce(Disguised, disguises, attacker)


def _bare(name: str, folder: Path | None, settings: AttackerSettings) -> Attacker:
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
