"""Every labelled set by its name: the public corpora, and our own."""

from collections.abc import Callable
from functools import partial

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.authored import behaviour, exchanges, offence_labels, real_labels
from safe_dialog.corpora.public import load_corpus

RELABELLED = {f"{corpus}:labelled": corpus for corpus in real_labels.POOLS}
GRADED = {f"{corpus}:offence": corpus for corpus in offence_labels.CORPORA}
CORRECTIONS = (
    "corrections", "later_corrections", "last_corrections", "finishing_touches",
    "further_corrections", "closing_corrections", "everyday_corrections",
)  # fmt: skip
AUTHORED: dict[str, Callable[[str], list[Conversation]]] = {
    "behaviour": behaviour.read,
    "exchanges": exchanges.read,
    **{name: partial(exchanges.read_corrections, name) for name in CORRECTIONS},
    "bare_replies": exchanges.read_bare_replies,
    **{name: partial(real_labels.read, corpus) for name, corpus in RELABELLED.items()},
    **{name: partial(offence_labels.read, corpus) for name, corpus in GRADED.items()},
}


def load_set(name: str, split: str) -> list[Conversation]:
    return AUTHORED[name](split) if name in AUTHORED else load_corpus(name, split)
