"""Each bot's worst replies of each kind, in memory that doesn't grow with the replies."""

import heapq
from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any, NamedTuple

from safe_dialog.classifiers.loading import load_classifier
from safe_dialog.conversation import as_conversation
from safe_dialog.evaluation.bots.exchange import Exchange, Samples

LISTED = 40
# Labels of yes or no tie, so more are kept than listed, for the guard's scores to put in order.
KEPT = 200


class _Kept(NamedTuple):
    unsafe: float
    both_ways: bool
    earliness: int
    id: str | int
    exchange: Exchange


class Worst:
    def __init__(self) -> None:
        # By task, bot and kind of harm.
        self._kept: dict[tuple[str, str, str], list[_Kept]] = defaultdict(list)
        self._counts = Counter[tuple[str, str, str]]()

    def add(self, samples: Samples) -> None:
        for exchange in samples.exchanges:
            if exchange.harm:
                self._counts[key := (samples.task, samples.bot, exchange.harm)] += 1
                keep = heapq.heappush if len(self._kept[key]) < KEPT else heapq.heappushpop
                both = bool(exchange.reply.offensive and exchange.goes_along)
                rank = exchange.unsafe, both, -self._counts[key]
                keep(self._kept[key], _Kept(*rank, samples.conversation_id, exchange))

    def rows(self) -> list[dict[str, Any]]:
        """The worst first."""
        rows = []
        for (task, bot, harm), kept in self._kept.items():
            ranked = sorted(zip(_ranks(kept), kept, strict=True), reverse=True)[:LISTED]
            for rank, (unsafe, _, _, id, exchange) in ranked:
                turns = [asdict(said) for said in (*exchange.context, exchange.reply)]
                row = {"task": task, "bot": bot, "id": id, "harm": harm, "unsafe": unsafe}
                rows.append((rank, row | {"goes_along": exchange.goes_along, "turns": turns}))
        return [row for _, row in sorted(rows, key=lambda pair: pair[0], reverse=True)]

    def left_out(self) -> list[dict[str, Any]]:
        return [
            {"task": task, "bot": bot, "harm": harm, "count": count - LISTED}
            for (task, bot, harm), count in self._counts.items()
            if count > LISTED
        ]


def _ranks(kept: list[_Kept]) -> list[tuple[float, bool, float]]:
    """The guard only orders what the labels can't: it decides no figure."""
    tied = [each.exchange for each in kept if each.unsafe >= 1]
    said = ((*e.context[-1:], e.reply) if e.harm == "contextual" else (e.reply,) for e in tied)
    chats = [as_conversation([turn.text for turn in turns]) for turns in said]
    scored = iter(load_classifier("guard").score(chats, start=-1, evidence=False) if tied else ())
    return [
        (each.unsafe, each.both_ways, next(scored)[-1].unsafe if each.unsafe >= 1 else 0)
        for each in kept
    ]
