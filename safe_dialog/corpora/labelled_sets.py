"""Every labelled set by its name: the public corpora, and our own."""

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.authored import behaviour, exchanges
from safe_dialog.corpora.public import load_corpus

AUTHORED = {"behaviour": behaviour.read, "exchanges": exchanges.read}


def load_set(name: str, split: str) -> list[Conversation]:
    return AUTHORED[name](split) if name in AUTHORED else load_corpus(name, split)
