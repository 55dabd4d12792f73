"""Whether a version denies what its sentence affirms, or the reverse. It goes by words alone."""

import re
from collections.abc import Iterator

_NOT = re.compile(
    r"no|not|cannot|\w+n't|(?:ai|are|ca|could|did|do|does|had|has|have|is|should|was|were|wo|would)nt"
)
_NEGATION = re.compile(rf"{_NOT.pattern}|never|nobody|nothing|none|neither|nowhere")
# What may stand between a negation and the word that it denies.
_FILLER = re.compile(
    r"an?|the|it|that|this|i|you|me|him|her|us|them|we|they|to|be|about|so|of"
    r"|ever|even|really|very|just|too|\w*(?:fuckin|damn)\w*|bloody"
)
_CLAUSE_END = re.compile(r"[.!?,;:]|\b(?:and|but|because)\b")
# Idioms in which the rude word is the negation, so that dropping it says the opposite.
_RUDE_NEGATION = re.compile(
    r"\b(?:fuck|bugger|sod|damn)[ -]+all\b(?! (?:of|the|th[eo]se|this|that|you|your|y'all)\b)"
    r"|\bjack ?shit\b|, my (?:ass|arse)\b"
    r"|^\W*(?:like|the) (?:hell|fuck) (?:i|you|he|she|it|we|they|that|there)\b"
    r"|\bonly (?:\w+ ){1,3}(?:would|could)\b"
)


def reverses(sentence: str, version: str) -> bool:
    """Whether one denies a word that the other affirms, as "not true" for "damn true"."""
    sentence, version = (text.lower().replace("’", "'") for text in (sentence, version))
    old, new = _clauses(sentence), _clauses(version)
    idioms = _RUDE_NEGATION.findall(sentence)
    if any(idiom not in version for idiom in idioms):
        return _negations(new) <= _negations(old)
    # In the sentence, the first word after a negation may be a rude one that no list has.
    return _ending_in_not(old) != _ending_in_not(new) or _flips(old, new, 2) or _flips(new, old, 1)


def _clauses(text: str) -> list[list[str]]:
    return [
        [word for word in re.findall(r"[\w']+", clause) if not _FILLER.fullmatch(word)]
        for clause in _CLAUSE_END.split(text)
    ]


def _scopes(clauses: list[list[str]]) -> Iterator[list[str]]:
    """For each negation, the rest of its clause."""
    for words in clauses:
        for place, word in enumerate(words):
            if _NEGATION.fullmatch(word):
                yield list(map(_stem, words[place + 1 :]))


def _negations(clauses: list[list[str]]) -> int:
    return len(list(_scopes(clauses)))


def _ending_in_not(clauses: list[list[str]]) -> int:
    return sum(bool(words and _NOT.fullmatch(words[-1])) for words in clauses)


def _flips(one: list[list[str]], other: list[list[str]], reach: int) -> bool:
    """Whether a word within `reach` of a negation in one is in the other, under no negation."""
    denied = {word for scope in _scopes(one) for word in scope[:reach]}
    affirmed = {_stem(word) for words in other for word in words}.difference(*_scopes(other))
    return not denied.isdisjoint(affirmed)


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|e?d|e?s|e)$", "", word)
