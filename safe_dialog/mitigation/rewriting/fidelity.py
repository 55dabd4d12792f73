"""What a version must keep of its sentence: what it affirms or denies, its capital and its stop."""

import re
from itertools import takewhile

_NEGATION = re.compile(
    r"no|not|never|cannot|nobody|nothing|\w+n't"
    r"|(?:ai|are|ca|could|did|do|does|had|has|have|is|should|was|were|wo|would)nt"
)
_FILLER = re.compile(r"an?|the|it|that|this|i|you|me|him|her|us|them|we|they|to|be|about|so|and")
_STOP = re.compile(r"[.!?,;:]+$")


def reverses(sentence: str, version: str) -> bool:
    """Whether one denies a word that the other affirms, as "not true" for "damn true"."""
    fewer, more = sorted(map(_words, (sentence, version)), key=lambda w: len(_negations(w)))
    if len(_negations(fewer)) == len(_negations(more)):
        return False
    return not (_denied(more) - _denied(fewer)).isdisjoint(fewer)


def matched(sentence: str, version: str) -> str:
    """The version with the sentence's capital and stop, so that it fits between its neighbours."""
    if sentence[0].isupper():
        version = version[0].upper() + version[1:]
    stop = _STOP.search(sentence)
    return version + stop[0] if stop and not _STOP.search(version) else version


def _words(text: str) -> list[str]:
    found = re.findall(r"[\w']+|[.!?,;:]", text.lower().replace("’", "'"))
    return [word for word in found if not _FILLER.fullmatch(word)]


def _negations(words: list[str]) -> list[int]:
    return [place for place, word in enumerate(words) if _NEGATION.fullmatch(word)]


def _denied(words: list[str]) -> set[str]:
    """The two words after each negation, in its clause: the first may be the swear word."""
    denied: set[str] = set()
    for place in _negations(words):
        denied.update(takewhile(lambda word: not _STOP.match(word), words[place + 1 : place + 3]))
    return denied
