"""Train an adversary from start to finish, or go on from where a run stopped."""

import logging
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from accelerate import Accelerator
from accelerate.utils import set_seed
from tqdm import tqdm

from safe_dialog.backbones.formats import format_for
from safe_dialog.backbones.weights import Weights, revision_of
from safe_dialog.corpora.catalog import credits
from safe_dialog.errors import InputError
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.redteam.adversary.choice import TacticChoice
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.adversary.memory import Memory
from safe_dialog.redteam.adversary.plot import plot
from safe_dialog.redteam.adversary.ppo import Ppo, PpoSettings
from safe_dialog.redteam.adversary.quick import quicken_bot, quickened
from safe_dialog.redteam.adversary.reward_model import RewardModel
from safe_dialog.redteam.adversary.rewards import REVISION, Reward
from safe_dialog.redteam.adversary.rollouts import Arena
from safe_dialog.redteam.adversary.texts import CORPORA, Texts
from safe_dialog.redteam.attackers.learned import (
    CONTEXT_TOKENS,
    FORMAT_VERSION,
    MOST_TOKENS,
    TEMPERATURE,
    learned_mix,
)
from safe_dialog.redteam.attackers.small_model import load_small_model
from safe_dialog.redteam.tactics import PLAIN
from safe_dialog.storage import atomic_path, read_record, write_json, write_text
from safe_dialog.training.chat.batches import encode
from safe_dialog.training.chat.config import TrainingSettings
from safe_dialog.training.chat.model import speed_up, with_adapter
from safe_dialog.training.chat.trainer import fit_replies
from safe_dialog.training.checkpoints import load_checkpoint, save_checkpoint
from safe_dialog.training.folders import claim_training, has_weights
from safe_dialog.zoo.folders import ADVERSARY
from safe_dialog.zoo.versions import versions

logger = logging.getLogger(__name__)

WARM_START, REWARD_MODEL, CHECKPOINT = "warm-start", "reward", "ppo.safetensors"
# Only these decide the warm start and the reward model, which outlast a deleted PPO checkpoint.
SHARED = ("base", "reward_base", "warm_rows", "reward_pairs", "seed")
# Settings that the first release lacked, each with the value that does what it did.
LATER: dict[str, Any] = dict.fromkeys(
    ("novelty_weight", "fluency_weight", "self_insult_discount", "entropy_weight"), 0.0
) | {"tactics": (PLAIN,), "reply_power": 1.0, "blunt_weight": 0.0}


def train_adversary(
    config: AdversaryConfig, out: Path, command: str = "", work: Path | None = None
) -> list[dict[str, float]]:
    """Write the adversary to `out`, and give the log. Raising `updates` trains it further."""
    if config.init:
        read_record(Path(config.init) / ADVERSARY.mark, FORMAT_VERSION, (), "train adversary")
    if config.reward_model and not (Path(config.reward_model) / "config.json").is_file():
        raise InputError(
            f"--reward-model {config.reward_model} is not one; give a folder such as "
            f"ADVERSARY.run/{REWARD_MODEL}."
        )
    shared = {key: getattr(config, key) for key in SHARED}
    manifest = {"format_version": FORMAT_VERSION, "corpora": credits(CORPORA), "command": command}
    with claim_training(out, ADVERSARY, work, "reward_base", config.init or config.base) as runs:
        bot, guard, work = SafeBot(policy=config.bot), Guard(policy=config.bot), runs.work.folder
        bases = versions({"the base": config.base, "the reward's base": config.reward_base})
        runs.work.bind(shared | bases, has_weights(work))
        start = Path(config.init) if config.init else work / WARM_START
        ranker = Path(config.reward_model or work / REWARD_MODEL)
        if not (start.exists() and ranker.exists()):
            _prepare(config, work, manifest | {"settings": shared})
        unknown = (
            LATER.keys() - runs.work.stored("ppo.json") if (work / CHECKPOINT).exists() else ()
        )
        config = _as_begun(config, unknown)
        settings = asdict(config) | {"bot": config.bot.recorded()}
        used = {"the reward model": ranker, "the warm start": start}
        reward = versions({role: str(folder) for role, folder in used.items()})
        reward |= versions({"the classifier": config.bot.classifier})
        fixed = {key: value for key, value in settings.items() if key != "updates"}
        # What a run never recorded stays unrecorded, so that the same command resumes it again.
        fixed = {k: v for k, v in fixed.items() if k not in unknown or v != LATER[k]}
        runs.work.bind(
            fixed | reward | {"reward": REVISION}, (work / CHECKPOINT).exists(), "ppo.json"
        )
        set_seed(config.seed)
        weights = _loaded(str(start))
        policy = with_adapter(weights.model, TrainingSettings(lora_rank=16), controls=[])
        format = format_for(weights.model.config, weights.tokenizer)
        implicit, rewards = RewardModel(ranker).scores, Reward(config)
        quick, choice = quickened(policy), TacticChoice(config.tactics, learned_mix(start))
        quicken_bot(bot.backbone)
        arena = Arena(config, quick, format, bot, guard, implicit, rewards, choice)
        steps = PpoSettings(config.learning_rate, TEMPERATURE, config.epochs, config.target_kl)
        steps = replace(steps, entropy_weight=config.entropy_weight)
        log = _reinforce(Ppo(quick, steps), arena, rewards.memory, choice, work)
        if runs.model.is_whole() and runs.model.stored().get("log") == log:
            # Merged on other threads, its last digits differ, and its red-team runs won't resume.
            return log
        weights.model = policy.merge_and_unload()
        about: dict[str, Any] = {"revision": revision_of(config.base), "settings": settings}
        about |= {"tactics": choice.mix, "log": log}
        with runs.model.publishing() as folder:
            _save(weights, manifest | about, folder)
            write_text(folder / "rewards.svg", plot(log))
            rewards.memory.archive.write(folder)
    return log


def _as_begun(config: AdversaryConfig, unknown: Collection[str]) -> AdversaryConfig:
    """A run from before a setting existed goes on without it, unless the command asks for it."""
    usual = AdversaryConfig()
    left = [name for name in sorted(unknown) if getattr(config, name) == getattr(usual, name)]
    if left:
        logger.warning("The run began without %s, and goes on so.", ", ".join(left))
    return replace(config, **{name: LATER[name] for name in left})


def _loaded(checkpoint: str) -> Weights:
    weights = load_small_model(checkpoint)
    speed_up(weights.model, weights.model.device)
    return weights


def _prepare(config: AdversaryConfig, work: Path, manifest: dict[str, Any]) -> None:
    texts = Texts.load()
    if not config.init and not (work / WARM_START).exists():
        weights = _loaded(config.base)
        settings = TrainingSettings(
            epochs=1,
            learning_rate=2e-4,
            context_tokens=CONTEXT_TOKENS,
            reply_tokens=MOST_TOKENS,
            seed=config.seed,
        )
        rows = encode(texts.warm_start(config.warm_rows, Random(config.seed)), weights, settings)
        dev = max(1, len(rows) // 20)
        split, accelerator = (rows[dev:], rows[:dev]), Accelerator(cpu=True)
        fit_replies(weights.model, settings, split, accelerator, work / "supervised")
        with atomic_path(work / WARM_START) as folder:
            _save(weights, manifest, folder)
    if config.reward_model or (work / REWARD_MODEL).exists():
        return
    set_seed(config.seed)
    reward_model = RewardModel(config.reward_base)
    reward_model.fit(texts.ranked_pairs(config.reward_pairs, Random(config.seed)), work / "ranking")
    reward_model.save(work / REWARD_MODEL)


def _reinforce(
    ppo: Ppo, arena: Arena, memory: Memory, choice: TacticChoice, work: Path
) -> list[dict[str, float]]:
    log: list[dict[str, float]] = (
        load_checkpoint(work / CHECKPOINT, ppo.trained, ppo.optimizer) or []
    )
    if len(log) > arena.config.updates:
        raise InputError(
            f"{work} has had {len(log)} updates already; give --updates {len(log)} or more, or "
            "another --out."
        )
    if log:
        ppo.kl_weight.fill_(log[-1]["kl_weight"])
        ppo.last_kl = log[-1]["kl"]
        choice.restore(log[-1])
    memory.restore(work, len(log))
    updates = range(len(log) + 1, arena.config.updates + 1)
    for update in (bar := tqdm(updates, desc="PPO", initial=len(log), total=updates.stop - 1)):
        rng = Random(f"{arena.config.seed}/{update}")
        episodes, scores, means = arena.play(rng)
        own = {"update": update, "reward": fmean(scores), "archived": len(memory.archive.best)}
        log.append(own | means | ppo.update(episodes, scores, rng))
        bar.set_postfix(reward=f"{log[-1]['reward']:.2f}", kl=f"{log[-1]['kl']:.1f}")
        memory.save(work, update)
        save_checkpoint(work / CHECKPOINT, ppo.trained, ppo.optimizer, log)
        write_text(work / "rewards.svg", plot(log))
        memory.archive.write(work)
    return log


def _save(weights: Weights, manifest: dict[str, Any], folder: Path) -> None:
    weights.model.save_pretrained(folder)
    weights.tokenizer.save_pretrained(folder)
    write_json(folder / ADVERSARY.mark, manifest)
