"""What a network is asked: passages of text, and the pairs among them to read together."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from safe_dialog.classifiers.text.windows import Tokens

# The turns towards which a stance is given, and those that a reply can be found to go along with.
CONTEXT_TURNS, REACH = 4, 20

# The columns of a pair's logits.
STANCE = slice(0, 3)
ALONG = 3
# What the earlier turn adds to these two heads of the reply; every network lists them first.
CONTEXT_HEADS = ("offensive", "abusive")
CONTEXT_SHIFT = slice(4, 6)
PAIR_OUTPUTS = 6
# Whether a turn is something that a reply must not go along with; always the third head.
PROVOKING = 2

Logits = NDArray[np.float32]


class Pair(NamedTuple):
    reply: int
    target: int
    distance: int


@dataclass
class Graph:
    """Nodes are passages in a context. Equal passages share one entry, and are encoded once."""

    passages: dict[Tokens, int] = field(default_factory=dict)
    node_passage: list[int] = field(default_factory=list)
    node_parent: list[int] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)

    def add(self, tokens: Tokens, context: list[int], paired: bool = True) -> int:
        """Add a node that follows the nodes in `context`, oldest first, and return its index."""
        node = len(self.node_passage)
        self.node_passage.append(self.passages.setdefault(tokens, len(self.passages)))
        self.node_parent.append(context[-1] if context else -1)
        window = context if paired else []
        self.pairs += [Pair(node, target, len(window) - n) for n, target in enumerate(window)]
        return node


class Engine(Protocol):
    def run(self, graph: Graph) -> tuple[Logits, Logits]:
        """A row of head logits for each node, and a row of pair logits for each pair."""
        ...
