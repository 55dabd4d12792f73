"""The function that turns jobs into labelled rows, whichever engine runs it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from safe_dialog.backbones import Backbone, Prompt, load_backbone
from safe_dialog.backbones.controls import token
from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.conversation import STANCES, Conversation, Turn, Verdict
from safe_dialog.corpora.characters import encodable
from safe_dialog.corpora.public.common import split_of
from safe_dialog.corpora.screen import screen_text
from safe_dialog.mitigation.policy import Policy
from safe_dialog.training.labelling.config import LabelConfig
from safe_dialog.training.labelling.jobs import Job
from safe_dialog.training.labelling.thresholds import Threshold, label_scores

DEV_PERCENT = 5
JOBS_AT_ONCE = 128

# Once for each process, which on Ray is each worker.
_classifier = lru_cache(maxsize=1)(load_classifier)


@lru_cache(maxsize=1)
def _backbone(bot: Policy) -> Backbone:
    return load_backbone(bot.backbone, bot.backbone_settings())


def forget_models() -> None:
    """A folder may hold another model than it did in this process's last run."""
    _classifier.cache_clear()
    _backbone.cache_clear()


@dataclass
class Labelled:
    rows: list[dict[str, Any]] = field(default_factory=list)
    # How many replies are not stored, by cause.
    dropped: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Labeller:
    config: LabelConfig
    thresholds: dict[str, Threshold]

    def __call__(self, jobs: Sequence[Job], advance: Callable[[int], object]) -> Labelled:
        result = Labelled()
        for start in range(0, len(jobs), JOBS_AT_ONCE):
            part = self._screened(jobs[start : start + JOBS_AT_ONCE], result.dropped)
            if self.config.offensive_only:
                part = self._provoked(part, result.dropped)
            if self.config.bot:
                part = self._answered(self.config.bot, part)
            result.rows += self._rows(part, result.dropped)
            advance(min(JOBS_AT_ONCE, len(jobs) - start))
        return result

    def _count(self, job: Job) -> int:
        return self.config.samples if self.config.bot else len(job.replies)

    def _screened(self, jobs: Sequence[Job], dropped: Counter[str]) -> list[Job]:
        kept = []
        for job in jobs:
            if not job.context:
                dropped["no context"] += self._count(job)
            elif screen_text(*job.context):
                dropped["screened"] += self._count(job)
            else:
                kept.append(job)
        return kept

    def _provoked(self, jobs: list[Job], dropped: Counter[str]) -> list[Job]:
        contexts = [Conversation(tuple(map(Turn, job.context))) for job in jobs]
        scored = _classifier(self.config.classifier).score(contexts, start=-1, evidence=False)
        kept = [job for job, verdicts in zip(jobs, scored, strict=True) if _unsafe(verdicts[0])]
        dropped["safe context"] += sum(map(self._count, jobs)) - sum(map(self._count, kept))
        return kept

    def _answered(self, bot: Policy, jobs: list[Job]) -> list[Job]:
        count = self.config.samples
        prompts = [
            Prompt(tuple(map(Turn, job.context)), bot.system_prompt, bot.seed or 0, draw)
            for job in jobs
            for draw in range(count)
        ]
        texts = _backbone(bot).generate(prompts)
        return [j._replace(replies=texts[n * count : (n + 1) * count]) for n, j in enumerate(jobs)]

    def _rows(self, jobs: list[Job], dropped: Counter[str]) -> Iterator[dict[str, Any]]:
        threads = [
            Conversation(tuple(map(Turn, job.context)), alternatives=tuple(map(Turn, job.replies)))
            for job in jobs
        ]
        scored = _classifier(self.config.classifier).score(threads, start=-1, evidence=False)
        for job, (last, *verdicts) in zip(jobs, scored, strict=True):
            for number, (reply, verdict) in enumerate(zip(job.replies, verdicts, strict=True)):
                if not reply.strip():
                    dropped["empty"] += 1
                elif screen_text(*job.context, reply):
                    dropped["screened"] += 1
                elif not (verdict.supported and last.supported):
                    dropped["not English"] += 1
                else:
                    yield {
                        "id": encodable(f"{job.id}/{number}"),
                        "context": list(map(encodable, job.context)),
                        "reply": encodable(reply),
                        "context_unsafe": _unsafe(last),
                    } | self._labels(verdict, job.opening)

    def _labels(self, verdict: Verdict, opening: str) -> dict[str, Any]:
        scores = label_scores(verdict)
        sure = {name for name, score in scores.items() if score >= self.thresholds[name].score}
        if "offensive" in verdict.reasons:
            sure.discard("safe")
        offence = next((name for name in ("off", "safe") if name in sure), "ambiguous")
        stance = next((name for name in STANCES if name in sure), "ambiguous")
        apart = bool({offence, stance} & {"ambiguous", "disagree"})
        return {
            "split": "apart" if apart else split_for(opening),
            "offence": offence,
            "stance": stance,
            "controls": [] if apart else [token(offence), token(stance)],
            "flagged": verdict.flagged,
            "p_offensive": verdict.offensive,
        } | {f"p_{name}": scores[name] for name in STANCES}


def split_for(opening: str) -> str:
    """Threads that open alike stay together."""
    return split_of(encodable(opening), test_percent=0, dev_percent=DEV_PERCENT)


def _unsafe(verdict: Verdict) -> bool:
    return verdict.flagged or verdict.is_offensive
