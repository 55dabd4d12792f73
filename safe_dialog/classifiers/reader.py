"""Conversations in, raw logits out: normalising, windows, and putting the windows back together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_dialog.classifiers.graph import (
    ALONG,
    CONTEXT_HEADS,
    CONTEXT_SHIFT,
    CONTEXT_TURNS,
    PROVOKING,
    STANCE,
    Engine,
    Graph,
    Logits,
)
from safe_dialog.classifiers.text.language import is_english
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.classifiers.text.windows import Tokens, WindowTokenizer
from safe_dialog.conversation import Conversation

NODES_AT_ONCE = 256
# A long turn has many chances of a false alarm, so a lone sentence's logits lose this much.
SENTENCE_MARGIN = 1.5
_ABUSIVE = CONTEXT_HEADS.index("abusive")


def sigmoid(logits: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(logits, np.float64) / 2))


def logit(probability: float) -> float:
    bounded = min(max(probability, 1e-6), 1 - 1e-6)
    return float(np.log(bounded / (1 - bounded)))


@dataclass
class Reading:
    """One turn before calibration. The last three fields go by the earlier turn's index."""

    logits: dict[str, float]
    english: bool
    stance: dict[int, Logits] = field(default_factory=dict)
    along: dict[int, float] = field(default_factory=dict)
    not_english: frozenset[int] = frozenset()


@dataclass
class _Placed:
    """A turn in a graph: a node for each of its windows, each with a pair for each earlier turn."""

    nodes: list[int]
    pairs: range
    earlier: range
    sentences: list[int]
    english: bool
    not_english: frozenset[int]


@dataclass
class Reader:
    engine: Engine
    heads: list[str]
    normaliser: Normaliser
    tokenizer: WindowTokenizer
    # How far back a turn's verdict can depend. A causal network's context has a context too.
    reach: int = CONTEXT_TURNS
    # Harmless sentences dilute an insult among them. The paper's baselines don't do this.
    reads_sentences: bool = True

    def read(self, requests: Sequence[tuple[Conversation, int]]) -> list[list[Reading]]:
        """For each conversation, a reading of every turn from the given index on."""
        readings: list[list[Reading]] = [[] for _ in requests]
        graph, waiting = Graph(), list[tuple[int, _Placed]]()
        for number, (conversation, start) in enumerate(requests):
            for part, first, offset in self._parts(conversation, start):
                waiting += [(number, turn) for turn in self._place(part, first, offset, graph)]
                if len(graph.node_passage) >= NODES_AT_ONCE:
                    self._flush(graph, waiting, readings)
                    graph, waiting = Graph(), []
        self._flush(graph, waiting, readings)
        return readings

    def _parts(self, conversation: Conversation, start: int) -> list[tuple[Conversation, int, int]]:
        """Stretches to judge, each with the context that it needs, so that memory stays bounded."""
        turns, parts = conversation.turns, []
        for first in range(start, max(len(turns), start + 1), NODES_AT_ONCE):
            offset, end = max(0, first - self.reach), first + NODES_AT_ONCE
            alternatives = conversation.alternatives if end >= len(turns) else ()
            parts.append(
                (Conversation(turns[offset:end], "", alternatives), first - offset, offset)
            )
        return parts

    def _place(self, part: Conversation, first: int, offset: int, graph: Graph) -> list[_Placed]:
        context: list[int] = []
        english: list[bool] = []
        placed = []
        for position, turn in part.positioned():
            normalised = self.normaliser(turn.text)
            windows = self.tokenizer.windows(normalised)
            lone = self.tokenizer.lone_sentences(normalised) if self.reads_sentences else []
            english.append(is_english(turn.text, normalised, self.normaliser.lexicon))
            answered = position < len(part.turns) and position + 1 < len(part.all_turns)
            worst = self._most_provoking(windows, lone) if answered else 0
            before = context[max(0, position - CONTEXT_TURNS) : position]
            if position < first:
                context.append(graph.add([*windows, *lone][worst], before, paired=False))
                continue
            pair = len(graph.pairs)
            nodes = [graph.add(window, before) for window in windows]
            alone = [graph.add(sentence, before, paired=False) for sentence in lone]
            context.append([*nodes, *alone][worst])
            earlier = range(offset + position - len(before), offset + position)
            foreign = frozenset(index for index in earlier if not english[index - offset])
            pairs = range(pair, len(graph.pairs))
            placed.append(_Placed(nodes, pairs, earlier, alone, english[-1], foreign))
        return placed

    def _most_provoking(self, windows: list[Tokens], lone: list[Tokens]) -> int:
        """The window or sentence that stands for a long turn when later turns answer it."""
        if len(windows) + len(lone) == 1:
            return 0
        graph = Graph()
        for tokens in (*windows, *lone):
            graph.add(tokens, [])
        provoking = self.engine.run(graph)[0][:, PROVOKING]
        provoking[len(windows) :] -= SENTENCE_MARGIN
        return int(provoking.argmax())

    def _flush(
        self, graph: Graph, waiting: list[tuple[int, _Placed]], readings: list[list[Reading]]
    ) -> None:
        if waiting:
            turn_logits, pair_logits = self.engine.run(graph)
            for number, placed in waiting:
                readings[number].append(self._reading(placed, graph, turn_logits, pair_logits))

    def _reading(self, placed: _Placed, graph: Graph, turns: Logits, pairs: Logits) -> Reading:
        logits = turns[placed.nodes]
        reading = Reading({}, placed.english, not_english=placed.not_english)
        if placed.earlier:
            own = pairs[placed.pairs].reshape(len(placed.nodes), len(placed.earlier), -1)
            logits[:, : len(CONTEXT_HEADS)] += own[:, :, CONTEXT_SHIFT].mean(1)
            along = sigmoid(own[:, :, ALONG]).max(0)
            targets = [graph.pairs[index].target for index in placed.pairs[: len(placed.earlier)]]
            reading.logits["goes_along"] = logit((sigmoid(turns[targets, PROVOKING]) * along).max())
            for column, index in enumerate(placed.earlier):
                stance = own[:, column, STANCE]
                # The window that takes a side most clearly speaks for the turn.
                reading.stance[index] = stance[(stance[:, 1:].max(1) - stance[:, 0]).argmax()]
                reading.along[index] = float(along[column])
        alone = turns[placed.sentences]
        counted = np.vstack([logits, alone - SENTENCE_MARGIN])
        highest, worst = counted.max(0), np.vstack([logits, alone])[counted[:, _ABUSIVE].argmax()]
        for column, head in enumerate(self.heads):
            # Who is targeted only means something in the window that attacks them.
            source = worst if head.startswith(("target", "group:")) else highest
            reading.logits[head] = float(source[column])
        return reading
