"""Verdicts for request handlers, worked out away from the event loop."""

from collections.abc import Sequence
from functools import partial

from anyio import to_thread

from safe_dialog.conversation import Conversation, Verdict
from safe_dialog.mitigation.guard import Guard
from safe_dialog.server.metrics import Metrics


class Scorer:
    def __init__(self, guard: Guard, metrics: Metrics) -> None:
        self.guard, self.metrics = guard, metrics

    async def __call__(
        self, conversations: Sequence[Conversation], start: int = 0, evidence: bool = False
    ) -> list[list[Verdict]]:
        work = partial(self.guard.classifier.score, conversations, start, evidence)
        scored = await to_thread.run_sync(work)
        for verdicts in scored:
            self.metrics.verdicts.labels(str(verdicts[-1].flagged).lower()).inc()
        return scored
