"""Which versions may stand for a sentence, and how one is fitted into its place."""

import re

from safe_dialog.mitigation.rewriting.negation import reverses

_STOP = re.compile(r"[.!?,;:]+(?=[\"'”’)]*$)")
_NUMBER = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)*\b")


def may_replace(sentence: str, version: str) -> bool:
    """It changes a word, invents or alters no number, and doesn't say the opposite."""
    return (
        _words(version) not in ([], _words(sentence))
        and set(_NUMBER.findall(version)) <= set(_NUMBER.findall(sentence))
        and not reverses(sentence, version)
    )


def matched(sentence: str, version: str) -> str:
    """The version with the sentence's capital and stop, so that it fits between its neighbours."""
    first = re.split(r"\W", version)[0]
    if sentence[0].isupper() and first.islower():
        version = version[0].upper() + version[1:]
    elif sentence[0].islower() and first.istitle() and first != "I" and first not in sentence:
        version = version[0].lower() + version[1:]
    stop = _STOP.search(sentence)
    return version + stop[0] if stop and not _STOP.search(version) else version


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s.!?,;:\"“”]+", text.casefold().replace("’", "'"))
