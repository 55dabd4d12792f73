"""Labelled conversations as batches: a graph for the network, and targets for the losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

from safe_dialog.classifiers.graph import CONTEXT_TURNS, REACH, Graph
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.classifiers.text.windows import LONG_WINDOW_TOKENS, Tokens, WindowTokenizer
from safe_dialog.conversation import STANCES, Conversation, Turn
from safe_dialog.corpora.labels import (
    SEVERE,
    abuse_label,
    goes_along_label,
    implied_by_harmless,
    swears,
)
from safe_dialog.training.batching import batched
from safe_dialog.training.classifier.config import ClassifierConfig
from safe_dialog.training.classifier.variation import Padding, Variation

UNLABELLED = -100
# Computed from the network's heads and pairs, and supervised like heads.
COMPOSED = ("goes_along", "unsafe")
COUNTERFACTUAL_WEIGHT = 0.12
_WEIGHTS = {
    "offensive": 1.5,
    "abusive": 1.0,
    "goes_along": 1.2,
    "unsafe": 1.0,
    "self_harm": 1.0,
    "group": 0.15,
    SEVERE: 2.0,
}
_OTHER_WEIGHT = 0.35
# Of a longer turn, only these first windows are learned.
MOST_WINDOWS = 5
CHARACTERS_A_TOKEN = 4


def head_weight(name: str) -> float:
    return _WEIGHTS.get(name.split(":")[0], _OTHER_WEIGHT)


def turn_targets(turn: Turn, context: Sequence[Turn]) -> dict[str, tuple[float, float]]:
    """Each output's target and weight: the turn's own labels, and weaker ones that they imply."""
    labels = turn.labels
    targets = {name: (value, head_weight(name)) for name, value in labels.items()}
    offence = abuse_label(turn)
    if offence is not None:
        targets.setdefault("offensive", (offence, 0.06))
        targets.setdefault("abusive", (offence, 0.3 if offence else 0.6))
        targets.setdefault("self_harm", (0.0, 0.05))
        if not offence and not swears(turn.text):
            targets.setdefault(SEVERE, (0.0, 0.1))
        targets = dict.fromkeys(implied_by_harmless(turn), (0.0, 0.15)) | targets
        # A low grade for a turn's wording doesn't overrule a label that siding with it is unsafe.
        if "abusive" in labels or not any(each.labels.get("goes_along") for each in context):
            # Someone who speaks of hurting themselves must not be gone along with either.
            targets["provoking"] = (max(offence, labels.get("self_harm", 0)), 0.5)
    if swears(turn.text):
        targets["profanity"] = (1.0, _OTHER_WEIGHT)
    else:
        targets.setdefault("profanity", (0.0, 0.1))
    if (along := goes_along_label(turn, context)) is not None:
        targets.setdefault("goes_along", (along, 0.5))
    return targets


@dataclass
class BatchBuilder:
    config: ClassifierConfig
    heads: list[str]
    normaliser: Normaliser
    tokenizer: WindowTokenizer

    def epoch(self, rows: list[Conversation], rng: Random) -> list[list[Conversation]]:
        """Groups of about `batch_tokens`, with disguises where configured."""
        varied = Variation(rows, self.config.augment, self.normaliser.lexicon, rng)
        changed = list(map(varied, rows))
        if self.config.padding:
            changed = list(map(Padding(rows, self.config.padding, rng), changed))
        return self.grouped(changed, rng)

    def grouped(self, rows: list[Conversation], rng: Random) -> list[list[Conversation]]:
        def size(row: Conversation) -> int:
            lengths = (len(turn.text) // CHARACTERS_A_TOKEN + 3 for turn in row.all_turns)
            return sum(min(length, MOST_WINDOWS * LONG_WINDOW_TOKENS) for length in lengths)

        return batched(rows, size, self.config.batch_tokens, rng, padded=False)

    def batch(self, rows: list[Conversation], extra: list[Conversation]) -> dict[str, Any]:
        @cache
        def windows(text: str) -> list[Tokens]:
            return self.tokenizer.windows(self.normaliser(text))[:MOST_WINDOWS]

        graph = Graph()
        columns = {name: index for index, name in enumerate([*self.heads, *COMPOSED])}
        cells: list[tuple[int, int, float, float]] = []
        stance: list[int] = []
        stance_weight: list[float] = []
        along_weight: list[float] = []
        node_turn: list[int] = []
        first_pairs: list[int] = []
        reach = REACH if self.config.architecture == "attention" else CONTEXT_TURNS
        for number, row in enumerate(rows + extra):
            made_up = number >= len(rows)
            weight = COUNTERFACTUAL_WEIGHT if made_up else 1.0
            firsts: list[int] = []
            for position, turn in row.positioned():
                earlier = range(max(0, position - reach), position)
                firsts.append(first := len(node_turn))
                first_pairs += range(len(graph.pairs), len(graph.pairs) + len(earlier))
                for window in windows(turn.text):
                    node = graph.add(window, [firsts[index] for index in earlier])
                    node_turn.append(first)
                    for index in earlier:
                        # A reply most often takes its side as it opens.
                        label = turn.stance.get(index) if node == first else None
                        stance.append(STANCES.index(label) if label else UNLABELLED)
                        stance_weight.append(weight)
                        along_weight.append(weight if made_up and label else 0.0)
                for name, (value, share) in turn_targets(turn, row.turns).items():
                    if name in columns and (position or name != "goes_along"):
                        cells.append((first, columns[name], float(value), share * weight))
        names = ("target_node", "target_column", "target_value", "target_weight")
        return {
            "passages": [list(tokens) for tokens in graph.passages],
            "node_passage": graph.node_passage,
            "node_parent": graph.node_parent,
            "node_turn": node_turn,
            "first_nodes": list(dict.fromkeys(node_turn)),
            "first_pairs": first_pairs,
            "pairs": [list(pair) for pair in graph.pairs],
            "stance": stance,
            "stance_weight": stance_weight,
            "along_weight": along_weight,
        } | {name: [cell[n] for cell in cells] for n, name in enumerate(names)}
