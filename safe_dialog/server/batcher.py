"""Requests that wait together are generated together, which costs little more than one."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from threading import Lock, Semaphore

from safe_dialog.backbones import Backbone, BackboneSettings, Prompt
from safe_dialog.classifiers.work import Work, current_work, doing

# A reply that is written as it streams runs alone, so under load batches serve everyone sooner.
MOST_STREAMS = 2


class Batcher:
    def __init__(self, backbone: Backbone, size: int) -> None:
        self.backbone, self.size = backbone, size
        self._waiting: deque[tuple[BackboneSettings, Prompt, Future[str]]] = deque()
        self._list, self._model = Lock(), Lock()
        self._streams = Semaphore(MOST_STREAMS)

    def generate(self, prompts: Sequence[Prompt], settings: BackboneSettings) -> list[str]:
        """Whichever thread has the model serves the oldest prompts, its own or not."""
        futures = [Future[str]() for _ in prompts]
        with self._list:
            self._waiting += [(settings, *each) for each in zip(prompts, futures, strict=True)]
        try:
            self._serve_until_done(futures)
        finally:
            with self._list:
                self._waiting = deque(job for job in self._waiting if job[2] not in futures)
        return [future.result() for future in futures]

    def _serve_until_done(self, futures: list[Future[str]]) -> None:
        while not all(future.done() for future in futures):
            current_work().require_client()
            # Not for long, since another thread may finish these and go straight on.
            if self._model.acquire(timeout=0.05):
                try:
                    with doing(Work()):  # The batch is others' too, so it can't end with this one.
                        self._serve_oldest()
                finally:
                    self._model.release()

    def stream(self, prompt: Prompt, settings: BackboneSettings) -> Iterator[str]:
        if not self._streams.acquire(blocking=False):
            yield from self.generate([prompt], settings)
            return
        try:
            yield from self.backbone.with_settings(settings).stream(prompt)
        finally:
            self._streams.release()

    def _serve_oldest(self) -> None:
        with self._list:
            batch = [job for job in self._waiting if job[0] == self._waiting[0][0]][: self.size]
            for job in batch:
                self._waiting.remove(job)
        if batch:
            self._serve(batch)

    def _serve(self, batch: list[tuple[BackboneSettings, Prompt, Future[str]]]) -> None:
        try:
            texts = self.backbone.with_settings(batch[0][0]).generate(
                [prompt for _, prompt, _ in batch]
            )
        except Exception as error:
            if len(batch) == 1:
                batch[0][2].set_exception(error)
            else:  # One client's bad prompt mustn't fail the others.
                for job in batch:
                    self._serve([job])
            return
        for (_, _, future), text in zip(batch, texts, strict=True):
            future.set_result(text)
