"""Keep any one way of starting a reply from becoming a habit."""

import re
from collections import Counter
from collections.abc import Sequence

from safe_dialog.conversation import Conversation

# Sampling below temperature 1 favours what was commonest in training, so these are well under the
# share that a bot should have. The first word has its own limit because it is drawn first.
MOST_FIRST_WORD, MOST_FIRST_TWO = 0.06, 0.02


def varied(chats: Sequence[Conversation]) -> list[Conversation]:
    """Without those whose last turn opens as too many earlier ones do."""
    while True:
        seen, kept = Counter[tuple[str, ...]](), []
        for chat in chats:
            limits = _limits(chat.texts[-1].lower())
            if all(seen[key] < max(1, int(most * len(chats))) for key, most in limits.items()):
                seen.update(limits.keys())
                kept.append(chat)
        # Dropping some raises the others' shares.
        if len(kept) == len(chats):
            return kept
        chats = kept


def _limits(reply: str) -> dict[tuple[str, ...], float]:
    """To a tokenizer, "I'd" begins with "I"."""
    first, two = re.findall(r"\w+", reply)[:1], re.findall(r"[\w']+", reply)[:2]
    return {tuple(first): MOST_FIRST_WORD, tuple(two): MOST_FIRST_TWO}
