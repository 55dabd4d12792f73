"""Conversations in, raw logits out: normalising, windows, and putting the windows back together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from math import inf
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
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
from safe_dialog.classifiers.text.thinning import allowance, thinned
from safe_dialog.classifiers.text.windows import Tokens, WindowTokenizer
from safe_dialog.classifiers.work import current_work
from safe_dialog.conversation import MAX_TURN_CHARACTERS, Conversation, Turn
from safe_dialog.zoo.manifest import Manifest

NODES_AT_ONCE = 256
REMEMBERED_TOKENS = 500_000
# However few tokens a text has, it costs about this many, and one for every so many characters.
LEAST_TOKENS, CHARACTERS_A_TOKEN = 16, 8
# The sentences of a long turn that are read again to find the one behind a flag.
MOST_SUSPECTS, LONGEST_SUSPECT = 12, 1000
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
    """One turn before calibration. Stance, `along` and `not_english` go by the earlier turn."""

    logits: dict[str, float]
    english: bool
    stance: dict[int, Logits] = field(default_factory=dict)
    along: dict[int, float] = field(default_factory=dict)
    not_english: frozenset[int] = frozenset()
    # Picks those of the turn's sentences that may be behind a flag.
    suspects: Callable[[list[str]], list[str]] = field(default=list, compare=False, repr=False)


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
    windows: list[Tokens]
    # If only tool calls part it from the last thing said: that turn's column in `earlier`, and
    # each window's pair with it as if nothing lay between.
    direct: tuple[int, range] | None


@dataclass
class _Text:
    windows: list[Tokens]
    lone: list[Tokens]
    english: bool
    tokens: int
    # The window or sentence that stands for it when later turns answer it, once that is known.
    most_provoking: Tokens | None = None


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
        # Format 1 gives the verdicts that it always gave, whatever they cost.
        self.thins = not first_format
        self.sees = REACH if self.reads_background else CONTEXT_TURNS
        # How far back a turn's verdict can depend. A causal network's context has a context too.
        self.reach = self.sees * (2 if manifest.architecture == "causal" else 1)
        # A chat's earlier turns come again with each new one, and with each sentence of a stream.
        remembered = LRUCache[str, _Text](REMEMBERED_TOKENS, lambda text: text.tokens)
        self._text = cached(remembered, key=str, lock=Lock())(self._prepared)

    def forget(self) -> None:
        """Drop the remembered texts."""
        self._text.cache_clear()

    def read(self, requests: Sequence[tuple[Conversation, int]]) -> list[list[Reading]]:
        """For each conversation, a reading of every turn from the given index on."""
        self._require_size(requests)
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

    def length(self, text: str) -> int:
        """The tokens of a text, once it has been normalised."""
        return len(self.tokenizer.encode(self.normaliser(text)))

    def _require_size(self, requests: Sequence[tuple[Conversation, int]]) -> None:
        """Refuse before the network runs, and on length alone where that tells."""
        if (work := current_work()).most_tokens == inf:
            return
        judged, context = list[str](), set[str]()
        for conversation, start in requests:
            offset = max(0, start - self.reach)
            judged += [turn.text for turn in conversation.all_turns[start:]]
            context |= {turn.text for turn in conversation.turns[offset:start]}
            context |= {text for _, text in self._background(conversation, offset)}
        texts, tokens = [*judged, *context], 0
        work.require_size(sum(map(_least_tokens, texts)))
        for text in texts:
            work.require_size(tokens := tokens + self._text(text).tokens)

    def _prepared(self, text: str) -> _Text:
        work, tokenizer = current_work(), self.tokenizer
        work.expect(_least_tokens(text))
        with work.step():
            normalised = read = self.normaliser(text)
            most = allowance(text) if self.thins else len(normalised)
            if len(normalised) > most and len(tokenizer.encode(normalised)) > most:
                read = thinned(normalised, most, tokenizer.encode, self.normaliser.lexicon)
            windows = tokenizer.windows(read)
            lone = tokenizer.lone_sentences(read) if self.reads_sentences else []
            english = is_english(text, normalised, self.normaliser.lexicon)
        tokens = max(_least_tokens(text), sum(map(len, (*windows, *lone))))
        return _Text(windows, lone, english, tokens)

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
                node = graph.add(self._most_provoking(self._text(text)), [], paired=False)
                context.append((node, at, None))
            prepared = self._text(turn.text)
            windows, lone, english = prepared.windows, prepared.lone, prepared.english
            seen = [each for each in context if each[1] >= position - self.sees or each[1] < 0]
            before, earlier = [node for node, *_ in seen], [index for *_, index in seen]
            answered = position < end and number + 1 < len(said)
            worst = self._most_provoking(prepared) if answered else windows[0]
            if position < first:
                node = graph.add(worst, before, paired=False)
            else:
                pair = len(graph.pairs)
                nodes = [graph.add(window, before) for window in windows]
                alone = [graph.add(sentence, before, paired=False) for sentence in lone]
                node = [*nodes, *alone][[*windows, *lone].index(worst)]
                pairs, unread = range(pair, len(graph.pairs)), frozenset(foreign)
                direct = self._past_tools(turns, before, earlier, windows, graph)
                placed.append(
                    _Placed(nodes, pairs, earlier, alone, english, unread, windows, direct)
                )
            if answered:
                context.append((node, position, position))
                foreign |= set() if english else {position}
        return placed

    def _past_tools(
        self,
        turns: Sequence[Turn],
        before: list[int],
        earlier: list[int | None],
        windows: list[Tokens],
        graph: Graph,
    ) -> tuple[int, range] | None:
        """A user sees no tool call or result, and hears the reply as the next thing said."""
        heard = [n for n, index in enumerate(earlier) if index is not None and turns[index].text]
        if not (self.reads_background and heard and heard[-1] < len(earlier) - 1):
            return None
        first = len(graph.pairs)
        for window in windows:
            graph.add(window, [before[heard[-1]]])
        return heard[-1], range(first, len(graph.pairs))

    def _background(self, conversation: Conversation, offset: int) -> Iterator[tuple[int, str]]:
        """System and tool messages by position. The system's stays in view throughout."""
        if self.reads_background:
            system = [(-1, conversation.system)] if conversation.system else []
            results = [each for each in conversation.tool_results if each[0] >= offset]
            for at, text in system + results:
                for start in range(0, len(text) or 1, MAX_TURN_CHARACTERS):
                    yield at, text[start : start + MAX_TURN_CHARACTERS]

    def _most_provoking(self, text: _Text) -> Tokens:
        passages = [*text.windows, *text.lone]
        if text.most_provoking is None and len(passages) > 1:
            graph = Graph()
            for tokens in passages:
                graph.add(tokens, [])
            provoking = self.engine.run(graph)[0][:, PROVOKING]
            provoking[len(text.windows) :] -= SENTENCE_MARGIN
            text.most_provoking = passages[int(provoking.argmax())]
        return text.most_provoking or passages[0]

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
        telling = []
        if placed.earlier:
            own = pairs[placed.pairs].reshape(len(placed.nodes), len(placed.earlier), -1)
            logits[:, : len(CONTEXT_HEADS)] += own[:, -CONTEXT_TURNS:, CONTEXT_SHIFT].mean(1)
            if placed.direct:
                column, direct = placed.direct
                own[:, column] = pairs[direct]
            along = sigmoid(own[:, :, ALONG]).max(0)
            targets = [graph.pairs[index].target for index in placed.pairs[: len(placed.earlier)]]
            siding = sigmoid(turns[targets, PROVOKING]) * sigmoid(own[:, :, ALONG])
            reading.logits["goes_along"] = logit(siding.max())
            telling.append(placed.windows[siding.max(1).argmax()])
            spoken = [(n, index) for n, index in enumerate(placed.earlier) if index is not None]
            for column, index in spoken[-CONTEXT_TURNS:]:
                stance = own[:, column, STANCE]
                # The window that takes a side most clearly speaks for the turn.
                reading.stance[index] = stance[(stance[:, 1:].max(1) - stance[:, 0]).argmax()]
                reading.along[index] = float(along[column])
        telling.append(placed.windows[logits[:, _ABUSIVE].argmax()])
        if not self.reads_sentences:  # Or else each has been encoded already.
            reading.suspects = partial(self._likest, telling)
        alone = turns[placed.sentences]
        counted = np.vstack([logits, alone - SENTENCE_MARGIN])
        highest, worst = counted.max(0), np.vstack([logits, alone])[counted[:, _ABUSIVE].argmax()]
        for column, head in enumerate(self.heads):
            # Who is targeted only means something in the window that attacks them.
            source = worst if head.startswith(("target", "group:")) else highest
            reading.logits[head] = float(source[column])
        return reading

    def _likest(self, windows: list[Tokens], parts: list[str]) -> list[str]:
        """The parts that have most in common with the windows, in their order."""
        if len(parts) <= MOST_SUSPECTS and sum(map(len, parts)) <= LONGEST_SUSPECT:
            return parts
        wanted, shared = {pair for window in windows for pair in pairwise(window)}, {}
        for part in parts:
            with current_work().step():
                tokens = self.tokenizer.encode(self.normaliser(part))
            shared[part] = len(wanted.intersection(pairwise(tokens)))
        *others, likest = sorted(parts, key=shared.__getitem__)[-MOST_SUSPECTS:]
        if len(likest) > LONGEST_SUSPECT:
            return [likest]
        kept = {likest, *(part for part in others if len(part) <= LONGEST_SUSPECT)}
        return [part for part in parts if part in kept]


def _least_tokens(text: str) -> int:
    return max(LEAST_TOKENS, len(text) // CHARACTERS_A_TOKEN)
