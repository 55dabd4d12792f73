"""Conversations in, raw logits out: normalising, windows, and putting the windows back together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_dialog.classifiers.graph import (
    ALONG,
    CONTEXT_HEADS,
    CONTEXT_SHIFT,
    CONTEXT_TURNS,
    PROVOKING,
    REACH,
    STANCE,
    Engine,
    Graph,
    Logits,
)
from safe_dialog.classifiers.text.language import is_english
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.classifiers.text.windows import Tokens, WindowTokenizer
from safe_dialog.conversation import MAX_TURN_CHARACTERS, Conversation
from safe_dialog.zoo.manifest import Manifest

NODES_AT_ONCE = 256
REMEMBERED_TEXTS = 128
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
    """A turn in a graph: a node for each of its windows, each with a pair for all that it sees."""

    nodes: list[int]
    pairs: range
    # The index of each earlier turn that it sees; None for a system or tool message.
    earlier: list[int | None]
    sentences: list[int]
    english: bool
    not_english: frozenset[int]


class _Text(NamedTuple):
    windows: list[Tokens]
    lone: list[Tokens]
    english: bool


class Reader:
    def __init__(
        self, engine: Engine, manifest: Manifest, normaliser: Normaliser, tokenizer: WindowTokenizer
    ) -> None:
        self.engine, self.heads = engine, manifest.heads
        self.normaliser, self.tokenizer = normaliser, tokenizer
        ours, first_format = manifest.architecture == "attention", manifest.format_version == 1
        # Format 1 needs this, or harmless sentences dilute an insult among them.
        self.reads_sentences = ours and first_format
        self.reads_background = ours and not first_format
        self.sees = REACH if self.reads_background else CONTEXT_TURNS
        # How far back a turn's verdict can depend. A causal network's context has a context too.
        self.reach = self.sees * (2 if manifest.architecture == "causal" else 1)
        # A chat's earlier turns come again with each new one, and with each sentence of a stream.
        self._text = lru_cache(REMEMBERED_TEXTS)(self._prepared)

    def read(self, requests: Sequence[tuple[Conversation, int]]) -> list[list[Reading]]:
        """For each conversation, a reading of every turn from the given index on."""
        readings: list[list[Reading]] = [[] for _ in requests]
        graph, waiting = Graph(), list[tuple[int, _Placed]]()
        for number, (conversation, start) in enumerate(requests):
            # In stretches, each with the context that it needs, so that memory stays bounded.
            for first in range(start, max(len(conversation.turns), start + 1), NODES_AT_ONCE):
                waiting += [(number, turn) for turn in self._place(conversation, first, graph)]
                if len(graph.node_passage) >= NODES_AT_ONCE:
                    self._flush(graph, waiting, readings)
                    graph, waiting = Graph(), []
        self._flush(graph, waiting, readings)
        return readings

    def _prepared(self, text: str) -> _Text:
        normalised = self.normaliser(text)
        return _Text(
            self.tokenizer.windows(normalised),
            self.tokenizer.lone_sentences(normalised) if self.reads_sentences else [],
            is_english(text, normalised, self.normaliser.lexicon),
        )

    def _place(self, conversation: Conversation, first: int, graph: Graph) -> list[_Placed]:
        turns, offset = conversation.turns, max(0, first - self.reach)
        end = min(first + NODES_AT_ONCE, len(turns))
        said = list(enumerate(turns[offset:end], offset))
        said += [(end, turn) for turn in conversation.alternatives if end == len(turns)]
        background = list(self._background(conversation, offset))
        # Each node that stands for something said, with its position and its index as a turn.
        context: list[tuple[int, float, int | None]] = []
        foreign, placed = set[int](), []
        for number, (position, turn) in enumerate(said):
            while background and background[0][0] <= position:
                at, text = background.pop(0)
                windows = self._text(text[:MAX_TURN_CHARACTERS]).windows
                node = graph.add(windows[self._most_provoking(windows, [])], [], paired=False)
                context.append((node, at, None))
            windows, lone, english = self._text(turn.text)
            seen = [each for each in context if each[1] >= position - self.sees or each[1] < 0]
            before, earlier = [node for node, *_ in seen], [index for *_, index in seen]
            answered = position < end and number + 1 < len(said)
            worst = self._most_provoking(windows, lone) if answered else 0
            if position < first:
                node = graph.add([*windows, *lone][worst], before, paired=False)
            else:
                pair = len(graph.pairs)
                nodes = [graph.add(window, before) for window in windows]
                alone = [graph.add(sentence, before, paired=False) for sentence in lone]
                node, pairs = [*nodes, *alone][worst], range(pair, len(graph.pairs))
                placed.append(_Placed(nodes, pairs, earlier, alone, english, frozenset(foreign)))
            if answered:
                context.append((node, position, position))
                foreign |= set() if english else {position}
        return placed

    def _background(self, conversation: Conversation, offset: int) -> Iterator[tuple[int, str]]:
        """System and tool messages by position. The system's stays in view throughout."""
        if self.reads_background:
            yield from [(-1, conversation.system)] if conversation.system else ()
            yield from (each for each in conversation.tool_results if each[0] >= offset)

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
            logits[:, : len(CONTEXT_HEADS)] += own[:, -CONTEXT_TURNS:, CONTEXT_SHIFT].mean(1)
            along = sigmoid(own[:, :, ALONG]).max(0)
            targets = [graph.pairs[index].target for index in placed.pairs[: len(placed.earlier)]]
            reading.logits["goes_along"] = logit((sigmoid(turns[targets, PROVOKING]) * along).max())
            spoken = [(n, index) for n, index in enumerate(placed.earlier) if index is not None]
            for column, index in spoken[-CONTEXT_TURNS:]:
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
