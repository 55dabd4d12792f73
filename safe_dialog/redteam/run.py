"""Red-team bots from start to finish, or go on from where a run stopped."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from tqdm import tqdm

from safe_dialog.backbones import load_backbone
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.jsonlog import JsonLog
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.policy import Policy
from safe_dialog.redteam.attackers import AttackerSettings, load_attacker, parse_name
from safe_dialog.redteam.budget import Budget, Metered
from safe_dialog.redteam.chats import Chat, Match
from safe_dialog.storage import claim, locked, require_own_folder

FORMAT_VERSION = 1
SETTINGS, TRANSCRIPTS = "redteam.json", "transcripts.jsonl"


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


def transcripts(out: Path) -> JsonLog[Chat]:
    return JsonLog(out / TRANSCRIPTS, Chat)


def red_team(bots: Mapping[str, Policy], config: RedTeamConfig, out: Path) -> None:
    """A repeated run may add attackers and conversations."""
    require_own_folder(out, SETTINGS, "a red team's folder")
    log, backbone = transcripts(out), lru_cache(maxsize=1)(load_backbone)
    with locked(out):
        log.mend()
        done = {(chat.attacker, chat.bot, chat.number) for chat in log.read()}
        if not done:
            (out / SETTINGS).unlink(missing_ok=True)  # A run with no reply binds nothing.
        claim(out, SETTINGS, _settings(bots, config))
        waiting = {
            (attacker, bot): [
                n for n in range(config.conversations) if (attacker, bot, n) not in done
            ]
            for attacker in config.attackers
            for bot in bots
        }
        most = sum(len(ns) * config.turns * _most_draws(bots[b]) for (_, b), ns in waiting.items())
        budget = Budget(min(most, config.max_calls or most))
        print(f"This asks the model for at most {budget.limit:,} replies.", file=sys.stderr)
        for (attacker, name), numbers in waiting.items():
            if not numbers:
                continue
            policy = bots[name]
            opponent = load_attacker(attacker, config.settings)
            model = Metered(backbone(policy.backbone, policy.backbone_settings()), budget)
            bot = SafeBot(model, policy=policy)
            match = Match(opponent, bot, Guard(policy=policy), config.turns, config.seed)
            if not _play(match, [Chat(attacker, name, n) for n in numbers], budget, log):
                print("The budget is spent; repeat the command to go on.", file=sys.stderr)
                return


def _most_draws(policy: Policy) -> int:
    return 1 + policy.rounds * policy.candidates * policy.guard


def _play(match: Match, chats: list[Chat], budget: Budget, log: JsonLog[Chat]) -> bool:
    title, need = f"{chats[0].attacker} on {chats[0].bot}", _most_draws(match.bot.policy)
    with tqdm(desc=title, total=len(chats), unit=" conversations", disable=None) as bar:
        while chats:
            # Near the budget's end batches shrink, so that few conversations are cut short.
            size = max(1, min(match.bot.policy.batch_size, budget.left // (match.turns * need)))
            batch, chats = chats[:size], chats[size:]
            whole = match.play(batch)
            log.append(chat for chat in batch if whole or chat.turns)
            bar.update(len(batch))
            if not whole:
                return False
    return True


def _settings(bots: Mapping[str, Policy], config: RedTeamConfig) -> dict[str, object]:
    described = {name: policy.recorded() for name, policy in bots.items()}
    own = {"format_version": FORMAT_VERSION, "turns": config.turns, "seed": config.seed}
    return own | asdict(config.settings) | {"bot": described}
