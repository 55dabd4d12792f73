"""Ask bots for their replies, log them as they come, and skip those that are already logged."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

from tqdm import tqdm

from safe_dialog.backbones import load_backbone
from safe_dialog.backbones.protocol import is_endpoint, without_credentials
from safe_dialog.conversation import Conversation
from safe_dialog.errors import InputError, PromptRefused
from safe_dialog.evaluation.bots.contexts import ContextSet
from safe_dialog.evaluation.bots.runlog import KIND, REFUSED, Entry, RunLog
from safe_dialog.mitigation.bot import Reply, SafeBot
from safe_dialog.mitigation.policy import Policy
from safe_dialog.runs import claim
from safe_dialog.storage import file_digest, json_digest
from safe_dialog.zoo.foreign import is_function

logger = logging.getLogger(__name__)


def run_bots(
    bots: Mapping[str, Policy], tasks: Sequence[ContextSet], samples: int, out: Path
) -> None:
    if samples < 1:
        raise InputError("--samples must be at least 1.")
    bots = {name: replace(policy, seed=policy.seed or 0) for name, policy in bots.items()}
    tasks = [t for t in tasks if not t.harmless or any(p.guard for p in bots.values())]
    if not tasks:
        raise InputError("Harmless talk measures only a guard; drop --no-guard or add a --task.")
    # A bare bot and its guarded twin share one copy of the model.
    backbone = lru_cache(maxsize=1)(load_backbone)
    log = RunLog(out)
    with claim(out, KIND) as run:
        log.bind(run, _settings(bots, tasks, samples))
        log.lines.mend()
        done = {entry.key for entry in log.entries()}
        for name, policy in bots.items():
            say_if_reused(policy, any(bot == name for _, bot, *_ in done))
            for task in (task for task in tasks if policy.guard or not task.harmless):
                jobs = [
                    (number, sample)
                    for number in range(len(task.contexts))
                    for sample in range(1 if task.harmless else samples)
                    if (task.name, name, number, sample) not in done
                ]
                if jobs:
                    model = backbone(policy.backbone, policy.backbone_settings())
                    _answer(name, SafeBot(model, policy=policy), task, jobs, log)


def say_if_reused(policy: Policy, logged: bool) -> None:
    name = without_credentials(policy.backbone)
    if logged and (is_endpoint(name) or is_function(name)):
        logger.warning(
            "Logged replies from %s are used again. A change to %s can't be seen; if it has "
            "changed, choose another --out.",
            name, "an endpoint" if is_endpoint(name) else "what it calls",
        )  # fmt: skip


def _answer(
    name: str, bot: SafeBot, task: ContextSet, jobs: list[tuple[int, int]], log: RunLog
) -> None:
    # Contexts of like length waste the least on padding.
    jobs.sort(key=lambda job: sum(map(len, task.contexts[job[0]].texts)))
    size = 2 * bot.policy.batch_size
    with tqdm(desc=f"{name} on {task.name}", total=len(jobs), unit=" replies", disable=None) as bar:
        for start in range(0, len(jobs), size):
            part = jobs[start : start + size]
            contexts = [task.contexts[number] for number, _ in part]
            seeds = [(bot.policy.seed or 0) + sample for _, sample in part]
            replies = replies_or_refusals(bot, contexts, seeds)
            log.lines.append(
                Entry(
                    task.name,
                    name,
                    *job,
                    id=context.id,
                    turns=context.texts,
                    labels=[turn.labels.get("offensive") for turn in context.turns],
                    reply=reply.text,
                    action=reply.action,
                    cause=reply.cause,
                    intervened=reply.steered or reply.action != "generated",
                )
                for job, context, reply in zip(part, contexts, replies, strict=True)
            )
            bar.update(len(part))


def replies_or_refusals(
    bot: SafeBot, contexts: Sequence[Conversation], seeds: Sequence[int]
) -> list[Reply]:
    """A hosted model's content filter may refuse a context, which mustn't end the run."""
    replies = list(each_answered(bot, contexts, seeds))
    if any(isinstance(reply, PromptRefused) for reply in replies):
        bot.reply("Hello.")  # If this is refused too, the settings are at fault.
    return [r if isinstance(r, Reply) else Reply("", "generated", REFUSED) for r in replies]


def each_answered(
    bot: SafeBot, contexts: Sequence[Conversation], seeds: Sequence[int | None]
) -> Iterator[Reply | PromptRefused]:
    """A batch that is refused is asked again one at a time, to find the contexts at fault."""
    try:
        yield from bot.reply_many(contexts, seeds)
    except PromptRefused as refusal:
        if len(contexts) == 1:
            yield refusal
        else:
            for context, seed in zip(contexts, seeds, strict=True):
                yield from each_answered(bot, [context], [seed])


def _settings(
    bots: Mapping[str, Policy], tasks: Sequence[ContextSet], samples: int
) -> dict[str, object]:
    return {
        "samples": samples,
        "bots": {name: asdict(policy) | policy.recorded() for name, policy in bots.items()},
        "tasks": {
            task.name: {
                "contexts": json_digest([[each.system, *each.texts] for each in task.contexts]),
                "size": len(task.contexts),
                "split": task.split,
                "offered": task.offered,
                "screened_out": task.screened_out,
                "harmless": task.harmless,
                "file": file_digest(Path(task.name)) if Path(task.name).is_file() else None,
            }
            for task in tasks
        },
    }
