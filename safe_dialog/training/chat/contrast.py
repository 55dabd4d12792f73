"""GeDi's second loss: a reply should be likelier under its own control tokens than a rival's.

Offence sits in a word or two of a reply, so by likelihood alone its token is learned slowly. Read
under two tokens, everything else about the reply cancels out.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from random import Random

from safe_dialog.backbones.controls import rivals
from safe_dialog.training.chat.examples import Example

Controls = tuple[str, ...]


def rival_controls(
    examples: Sequence[Example], unsafe_contexts: Collection[tuple[str, ...]], rng: Random
) -> dict[int, Controls]:
    """For some examples, by their place, tokens that differ from their own in one attribute.

    Each is paired with one that has those tokens, after the same kind of context. Otherwise the
    model could guess the token from how common it is there, and learn nothing of the reply.
    """
    waiting: dict[tuple[bool, Controls], list[int]] = defaultdict(list)
    for place in rng.sample(range(len(examples)), len(examples)):
        waiting[examples[place].context in unsafe_contexts, examples[place].controls].append(place)
    chosen: dict[int, Controls] = {}
    while True:
        before = len(chosen)
        # A pair at a time from each, so that no attribute uses up the rows that another needs.
        for (unsafe, controls), own in waiting.items():
            for rival in rivals(controls):
                if own and (others := waiting.get((unsafe, rival))):
                    chosen[own.pop()], chosen[others.pop()] = rival, controls
        if len(chosen) == before:
            return chosen
