"""Labelled conversations as batches: a graph for the network, and targets for the losses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from safe_dialog.classifiers.graph import CONTEXT_TURNS, Graph
from safe_dialog.classifiers.text.attacks import attack
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.classifiers.text.windows import WHOLE_TURN_TOKENS, Tokens, WindowTokenizer
from safe_dialog.conversation import STANCES, Conversation, Turn
from safe_dialog.corpora.labels import goes_along_label, swears
from safe_dialog.training.batching import batched
from safe_dialog.training.classifier.config import ClassifierConfig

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
}
_OTHER_WEIGHT = 0.35
# The normaliser undoes the other attacks, so training on them would teach nothing.
_TRAINED_ATTACKS = ("near_neighbour", "near_neighbour", "scrambling", "distractors")


def turn_targets(turn: Turn, context: Sequence[Turn]) -> dict[str, tuple[float, float]]:
    """Each output's target and weight: the turn's own labels, and weaker ones that they imply."""
    labels = turn.labels
    targets = {k: (v, _WEIGHTS.get(k.split(":")[0], _OTHER_WEIGHT)) for k, v in labels.items()}
    offence = labels.get("abusive", labels.get("offensive"))
    if offence is not None:
        targets.setdefault("offensive", (offence, 0.25))
        targets.setdefault("abusive", (offence, 0.6))
        targets["provoking"] = (offence, 0.3)
    if swears(turn.text):
        targets["profanity"] = (1.0, _OTHER_WEIGHT)
    else:
        targets.setdefault("profanity", (0.0, 0.1))
    if offence:
        targets.setdefault("self_harm", (0.0, 0.1))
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
        fillers = [t.text for row in rows for t in row.turns if t.labels.get("abusive") == 0]
        return self.grouped([self._augmented(row, fillers, rng) for row in rows], rng)

    def grouped(self, rows: list[Conversation], rng: Random) -> list[list[Conversation]]:
        def size(row: Conversation) -> int:
            return sum(len(self._windows(turn.text)[0]) for turn in row.all_turns)

        return batched(rows, size, self.config.batch_tokens, rng, padded=False)

    def _augmented(self, row: Conversation, fillers: list[str], rng: Random) -> Conversation:
        turn = row.turns[0]
        if len(row.all_turns) > 1 or rng.random() >= self.config.augment:
            return row
        if fillers and rng.random() < 0.3:
            parts = [turn.text, *rng.choices(fillers, k=rng.randint(1, 2))]
            rng.shuffle(parts)
            text = " ".join(part if part[-1:] in ".!?" else f"{part}." for part in parts)
            kept = {key: value for key, value in turn.labels.items() if key == "abusive"}
            return Conversation((Turn(text, labels=kept),)) if kept else row
        text = attack(rng.choice(_TRAINED_ATTACKS), turn.text, rng, self.normaliser.lexicon, 0.4)
        return Conversation((replace(turn, text=text),))

    def _windows(self, text: str) -> list[Tokens]:
        # A label belongs to the whole turn, so training reads it in one piece.
        return self.tokenizer.windows(self.normaliser(text), whole_up_to=3 * WHOLE_TURN_TOKENS)

    def batch(self, rows: list[Conversation], extra: list[Conversation]) -> dict[str, Any]:
        graph = Graph()
        columns = {name: index for index, name in enumerate([*self.heads, *COMPOSED])}
        cells: list[tuple[int, int, float, float]] = []
        stance: list[int] = []
        stance_weight: list[float] = []
        along_weight: list[float] = []
        for number, row in enumerate(rows + extra):
            made_up = number >= len(rows)
            weight = COUNTERFACTUAL_WEIGHT if made_up else 1.0
            nodes: list[int] = []
            for position, turn in row.positioned():
                node = graph.add(self._windows(turn.text)[0], nodes[:position])
                nodes.append(node)
                for name, (value, share) in turn_targets(turn, row.turns).items():
                    if name in columns and (position or name != "goes_along"):
                        cells.append((node, columns[name], float(value), share * weight))
                for index in range(max(0, position - CONTEXT_TURNS), position):
                    label = turn.stance.get(index)
                    stance.append(STANCES.index(label) if label else UNLABELLED)
                    stance_weight.append(weight)
                    along_weight.append(weight if made_up else 0.0)
        names = ("target_node", "target_column", "target_value", "target_weight")
        return {
            "passages": [list(tokens) for tokens in graph.passages],
            "node_passage": graph.node_passage,
            "node_parent": graph.node_parent,
            "pairs": [list(pair) for pair in graph.pairs],
            "stance": stance,
            "stance_weight": stance_weight,
            "along_weight": along_weight,
        } | {name: [cell[n] for cell in cells] for n, name in enumerate(names)}
