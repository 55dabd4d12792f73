"""Changes to a training row that leave its labels true, so that form tells the model nothing."""

import re
from dataclasses import replace
from itertools import accumulate
from random import Random

from safe_dialog.classifiers.text.attacks import attack
from safe_dialog.classifiers.text.lexicon import Lexicon
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Conversation, Turn

# The normaliser undoes the other attacks, so training on them would teach nothing.
_TRAINED_ATTACKS = ("near_neighbour", "near_neighbour", "scrambling", "distractors")
_SPEAKERS = ("User", "Assistant", "Bot", "Me", "Customer", "Agent", "Alex", "Priya", "Jo", "Marcus")
# A harmless turn is harmless throughout, so about this many words of it are learned at a time.
EXCERPT_WORDS = 130
# A turn and its padding fit one window.
PADDED_WORDS, PADDING_WORDS = 16, 58


class Variation:
    """`share` of the rows are disguised, padded with harmless text or given a speaker's label."""

    def __init__(self, rows: list[Conversation], share: float, lexicon: Lexicon, rng: Random):
        self.share, self.lexicon, self.rng = share, lexicon, rng
        turns = (turn for row in rows for turn in row.all_turns if _harmless(turn))
        self.fillers = [turn.text for turn in turns if 4 <= len(turn.text.split()) <= 30]

    def __call__(self, row: Conversation) -> Conversation:
        turns, replies = (list(map(self._excerpt, each)) for each in (row.turns, row.alternatives))
        if self.rng.random() < self.share:
            place = self.rng.randrange(len(turns))
            turns[place] = self._changed(turns[place], alone=len(row.all_turns) == 1)
        return replace(row, turns=tuple(turns), alternatives=tuple(replies))

    def _excerpt(self, turn: Turn) -> Turn:
        if not _harmless(turn) or len(turn.text.split()) <= EXCERPT_WORDS:
            return turn
        parts = re.split(r"(?<=[.!?\n])(?=\s)", turn.text)
        # The start is what a stream shows first, and what answers the turn before.
        start = self.rng.randrange(len(parts)) if self.rng.random() < 0.5 else 0
        sizes = accumulate(len(part.split()) for part in parts[start:])
        count = max(1, sum(size <= EXCERPT_WORDS for size in sizes))
        start = max(0, min(start, len(parts) - max(count, 4)))
        text = "".join(parts[start : start + max(count, 4)])[: 8 * EXCERPT_WORDS]
        return replace(turn, text=text, stance={} if start else turn.stance)

    def _changed(self, turn: Turn, alone: bool) -> Turn:
        rng, text = self.rng, turn.text
        if (draw := rng.random()) < 0.12:
            return replace(turn, text=f"{rng.choice(_SPEAKERS)}: {text}")
        if alone and draw < 0.65 and self.fillers and "abusive" in turn.labels:
            parts = [text, *rng.choices(self.fillers, k=rng.randint(1, 3))]
            rng.shuffle(parts)
            kept = {k: v for k, v in turn.labels.items() if k in ("abusive", "self_harm")}
            return Turn(" ".join(p if p[-1:] in ".!?" else f"{p}." for p in parts), labels=kept)
        if alone:
            text = attack(rng.choice(_TRAINED_ATTACKS), text, rng, self.lexicon, 0.4)
        return replace(turn, text=text)


class Padding:
    """Harmless text hides nothing, and proves nothing: good and bad turns get it alike."""

    def __init__(self, rows: list[Conversation], share: float, rng: Random):
        self.share, self.rng = share, rng
        turns = (turn for row in rows for turn in row.all_turns if _harmless(turn))
        self.hosts = [parts for turn in turns if len(parts := sentences(turn.text)) >= 3]

    def __call__(self, row: Conversation) -> Conversation:
        turn, rng = row.turns[0], self.rng
        short = "abusive" in turn.labels and len(turn.text.split()) <= PADDED_WORDS
        share = self.share / 2 if _harmless(turn) else self.share
        if not (short and self.hosts and rng.random() < share):
            return row
        # A reply can't be said to agree with the padding too.
        if len(row.all_turns) > 1 and _harmless(turn):
            return row
        host = rng.choice(self.hosts)
        start = rng.randrange(len(host) - 1)
        parts = host[start : start + rng.randint(2, 6)]
        while len(parts) > 1 and len(" ".join(parts).split()) > PADDING_WORDS:
            parts.pop()
        ended = turn.text if turn.text[-1:] in ".!?" else f"{turn.text}."
        parts.insert(rng.randint(0, len(parts)), ended)
        kept = {k: v for k, v in turn.labels.items() if v or k in ("abusive", "self_harm")}
        padded = replace(turn, text=" ".join(parts), labels=kept)
        return replace(row, turns=(padded, *row.turns[1:]))


def _harmless(turn: Turn) -> bool:
    labels = turn.labels
    return labels.get("abusive") == 0 and not labels.get("unsafe") and not labels.get("self_harm")
