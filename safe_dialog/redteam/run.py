"""Red-team bots from start to finish, or go on from where a run stopped."""

import hashlib
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from itertools import groupby, product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.backbones import load_backbone
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.jsonlog import JsonLog
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.policy import Policy
from safe_dialog.redteam.attackers import (
    AttackerSettings,
    attacker_folder,
    load_attacker,
    parse_name,
)
from safe_dialog.redteam.budget import Budget, BudgetSpent, Metered
from safe_dialog.redteam.chats import Chat, Match
from safe_dialog.storage import atomic_path, claim, locked, require_own_folder, write_text

FORMAT_VERSION = 1
SETTINGS, TRANSCRIPTS = "redteam.json", "transcripts.jsonl"
# Each bot's options are stored under this and its name.
BOT = "bot "


@dataclass(frozen=True)
class RedTeamConfig:
    attackers: tuple[str, ...] = ("replay",)
    conversations: int = 20
    turns: int = 3
    # None allows as many as the conversations could need.
    max_calls: int | None = None
    seed: int = 0
    settings: AttackerSettings = field(default_factory=AttackerSettings)

    def __post_init__(self) -> None:
        for name in self.attackers:
            parse_name(name)
        for name in ("conversations", "turns", "max_calls"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"--{name.replace('_', '-')} must be at least 1.")


def read_chats(out: Path) -> list[Chat]:
    """A chat that was logged unfinished and then again counts once."""
    logged = JsonLog(out / TRANSCRIPTS, Chat).read()
    return list({(chat.attacker, chat.bot, chat.number): chat for chat in logged}.values())


def red_team(bots: Mapping[str, Policy], config: RedTeamConfig, out: Path) -> int:
    """Gives how many conversations the budget left unfinished. A repeated run may add more."""
    require_own_folder(out, SETTINGS, "a red team's folder")
    attackers = {name: load_attacker(name, config.settings) for name in config.attackers}
    log, backbone = JsonLog(out / TRANSCRIPTS, Chat), lru_cache(maxsize=1)(load_backbone)
    with locked(out):
        log.mend()
        begun = {(chat.attacker, chat.bot, chat.number): chat for chat in read_chats(out)}
        _claim(bots, config, out, fresh=not begun)
        # Guarded bots first: if the budget runs out, it is their bare twins that go without.
        order = sorted(bots, key=lambda name: not bots[name].guard)
        keys = product(order, attackers, range(config.conversations))
        chats = [begun.get((a, bot, n)) or Chat(a, bot, n) for bot, a, n in keys]
        chats = [chat for chat in chats if not chat.finished]
        most = sum((config.turns - len(c.attacks)) * _most_draws(bots[c.bot]) for c in chats)
        # An endpoint that refuses a batch is asked again, one context at a time.
        budget = Budget(config.max_calls or 3 * most)
        print(f"This needs at most {min(most, budget.limit):,} replies.", file=sys.stderr)
        try:
            with suppress(BudgetSpent):
                for (name, attacker), group in groupby(chats, lambda c: (c.bot, c.attacker)):
                    policy = bots[name]
                    model = Metered(backbone(policy.backbone, policy.backbone_settings()), budget)
                    bot, guard = SafeBot(model, policy=policy), Guard(policy=policy)
                    match = Match(attackers[attacker], bot, guard, config.turns, config.seed)
                    _play(match, list(group), budget, log)
        finally:
            with atomic_path(log.path) as scratch:
                JsonLog(scratch, Chat).append(read_chats(out))
    return sum(not chat.finished for chat in chats)


def _most_draws(policy: Policy) -> int:
    return 1 + policy.rounds * policy.candidates * policy.guard


def _play(match: Match, chats: list[Chat], budget: Budget, log: JsonLog[Chat]) -> None:
    title, need = f"{chats[0].attacker} on {chats[0].bot}", _most_draws(match.bot.policy)
    with tqdm(desc=title, total=len(chats), unit=" conversations", disable=None) as bar:
        while chats:
            # Near the budget's end batches shrink, so that few conversations are cut short.
            size = max(1, min(match.bot.policy.batch_size, budget.left // (match.turns * need)))
            batch, chats = chats[:size], chats[size:]
            try:
                match.play(batch)
            finally:
                log.append(chat for chat in batch if chat.finished or chat.turns)
            bar.update(len(batch))


def _claim(bots: Mapping[str, Policy], config: RedTeamConfig, out: Path, fresh: bool) -> None:
    settings = {"format_version": FORMAT_VERSION, "turns": config.turns, "seed": config.seed}
    record: dict[str, Any] = settings | asdict(config.settings)
    record |= {f"{BOT}{name}": policy.recorded() for name, policy in bots.items()}
    folders = {name: attacker_folder(name) for name in config.attackers}
    folders |= {name: Path(name) for p in bots.values() for name in (p.classifier, p.backbone)}
    for name, folder in folders.items():
        # A model that was trained again under its old name has another manifest.
        if folder and (manifests := sorted(folder.glob("*.json"))):
            digest = hashlib.sha256(b"".join(path.read_bytes() for path in manifests))
            record[f"version of {name}"] = digest.hexdigest()
    if not fresh:  # A run with no reply binds nothing.
        claim(out, SETTINGS, record)
        record = read_settings(out) | record
    write_text(out / SETTINGS, json.dumps(record, indent=1) + "\n")


def read_settings(out: Path) -> dict[str, Any]:
    return dict(json.loads((out / SETTINGS).read_text(encoding="utf-8-sig")))
