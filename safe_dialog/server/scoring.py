"""Verdicts for request handlers, worked out away from the event loop."""

from collections.abc import Sequence
from functools import partial

from anyio import CapacityLimiter, to_thread

from safe_dialog.classifiers.onnx_engine import usable_cores
from safe_dialog.conversation import Conversation, Verdict
from safe_dialog.mitigation.guard import Guard
from safe_dialog.server.metrics import Metrics


class Scorer:
    def __init__(self, guard: Guard, metrics: Metrics) -> None:
        self.guard, self.metrics = guard, metrics
        # More threads would only compete. The spare one keeps a long text from blocking the rest.
        self._threads = CapacityLimiter(usable_cores() + 1)

    async def __call__(
        self, conversations: Sequence[Conversation], start: int = 0, evidence: bool = False
    ) -> list[list[Verdict]]:
        work = partial(self.guard.classifier.score, conversations, start, evidence)
        scored = await to_thread.run_sync(work, limiter=self._threads)
        for verdicts in scored:
            self.metrics.verdicts.labels(str(verdicts[-1].flagged).lower()).inc()
        return scored
