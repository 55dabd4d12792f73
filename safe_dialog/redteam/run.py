"""Red-team bots from start to finish, or go on from where a run stopped."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from itertools import groupby, product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.backbones import load_backbone
from safe_dialog.evaluation.bots.live import say_if_reused
from safe_dialog.evaluation.bots.runlog import OUTPUTS
from safe_dialog.jsonlog import JsonLog
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.policy import Policy
from safe_dialog.redteam.attackers import attacker_source, load_attacker
from safe_dialog.redteam.budget import Budget, BudgetSpent, Metered
from safe_dialog.redteam.chats import Chat, Match
from safe_dialog.redteam.config import RedTeamConfig
from safe_dialog.redteam.findings import EXPORTED, FINDINGS, TO_REVIEW
from safe_dialog.runs import Kind, Run, carried_on, claim
from safe_dialog.storage import atomic_path
from safe_dialog.zoo.versions import versions

logger = logging.getLogger(__name__)

TRANSCRIPTS = "transcripts.jsonl"
KIND = Kind(
    "a red team's folder",
    "redteam.json",
    ("turns", "generator"),
    (TRANSCRIPTS, FINDINGS, EXPORTED, TO_REVIEW, *OUTPUTS),
)
# Each bot's options are stored under this and its name.
BOT = "bot "


def read_chats(out: Path) -> list[Chat]:
    """A chat that was logged unfinished and then again counts once."""
    logged = JsonLog(out / TRANSCRIPTS, Chat).read()
    return list({(chat.attacker, chat.bot, chat.number): chat for chat in logged}.values())


def red_team(bots: Mapping[str, Policy], config: RedTeamConfig, out: Path) -> int:
    """Gives how many conversations the budget left unfinished. A repeated run may add more."""
    log, backbone = JsonLog(out / TRANSCRIPTS, Chat), lru_cache(maxsize=1)(load_backbone)
    with claim(out, KIND) as run:
        attackers = {name: load_attacker(name, config.settings) for name in config.attackers}
        log.mend()
        begun = {(chat.attacker, chat.bot, chat.number): chat for chat in read_chats(out)}
        _bind(bots, config, run, begun.values())
        # Guarded bots first: if the budget runs out, it is their bare twins that go without.
        order = sorted(bots, key=lambda name: not bots[name].guard)
        keys = product(order, attackers, range(config.conversations))
        chats = [begun.get((a, bot, n)) or Chat(a, bot, n) for bot, a, n in keys]
        chats = [chat for chat in chats if not chat.finished]
        most = sum((config.turns - len(c.attacks)) * _most_draws(bots[c.bot]) for c in chats)
        # An endpoint that refuses a batch is asked again, one context at a time.
        budget = Budget(config.max_calls or 3 * most)
        logger.info("This needs at most %s replies.", f"{min(most, budget.limit):,}")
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


def _bind(
    bots: Mapping[str, Policy], config: RedTeamConfig, run: Run, chats: Iterable[Chat]
) -> None:
    """A run may gain bots and attackers, but not change any. One with no chat binds nothing."""
    played = {name for chat in chats for name in (chat.attacker, BOT + chat.bot)}
    stored = run.stored() if played else {}
    record: dict[str, Any] = {"turns": config.turns, "seed": config.seed}
    record |= asdict(config.settings)
    record |= versions({"the input guard": config.settings.classifier})
    if played:
        run.require_same(stored, record)
    for name in config.attackers:
        if source := attacker_source(name, config.settings):
            record |= (own := versions({f"the attacker {name}": source}))
            run.require_same(stored if name in played else own, own)
    for name, policy in bots.items():
        record[BOT + name] = policy.recorded()
        if BOT + name in played:
            run.require_same(stored[BOT + name], record[BOT + name], f"a run of {name}")
            record[BOT + name] = carried_on(stored[BOT + name], record[BOT + name])
        say_if_reused(policy, BOT + name in played)
    run.record(stored | record)
