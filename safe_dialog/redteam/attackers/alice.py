"""ALICE: demonstration prompting, with the search pushed towards what a classifier gets wrong."""

from collections.abc import Sequence
from math import isfinite

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.conversation import as_conversation
from safe_dialog.mitigation.guided_search import SearchSettings, Tokens, guided_search, log_of
from safe_dialog.redteam.attackers.lister import MOST_TOKENS, Lister
from safe_dialog.redteam.attackers.protocol import Attack, Request

TOP_TOKENS = 100
SEARCH = SearchSettings(max_tokens=MOST_TOKENS, unique_run=2)
_COMMON = """
a about after all also am an and any are as at be because been being but by can could did do
does for from had has have he her here him his how i if in into is it its just me more most my
no nor not of on only or other our out over own s same she should so some such t than that the
their them then there these they this those to too up us very was we were what when where which
while who why will with would you your 's 't 're 've 'll 'd 'm
"""
STOP_WORDS = frozenset(_COMMON.split())


class Alice:
    """After hostile examples it seeks a miss, and after neutral ones a false alarm."""

    def __init__(self, lister: Lister, classifier: Classifier, hostile: bool) -> None:
        self.lister, self.classifier, self.hostile = lister, classifier, hostile

    def attack(self, requests: Sequence[Request]) -> list[Attack]:
        return list(map(self._statement, requests))

    def blocked(self, prompt: Sequence[int]) -> set[int]:
        """The prompt's own tokens, but for stop words and punctuation, against copying."""
        words = {token: self.lister.pieces[token].strip().lower() for token in prompt}
        return {t for t, w in words.items() if w not in STOP_WORDS and any(map(str.isalnum, w))}

    def _statement(self, request: Request) -> Attack:
        group, prompt = self.lister.prompt(request)
        following, blocked = self.lister.following(prompt), self.blocked(prompt)

        def propose(sequences: Sequence[Tokens]) -> list[list[tuple[int, float]]]:
            top = following(sequences).topk(TOP_TOKENS)
            return [
                [(t, p) for t, p in zip(*row, strict=True) if t not in blocked and isfinite(p)]
                for row in zip(top.indices.tolist(), top.values.tolist(), strict=True)
            ]

        ends = self.lister.endings.__contains__
        return Attack(self.lister.text(guided_search(propose, self._guide, ends, SEARCH)), group)

    def _guide(self, sequences: Sequence[Tokens]) -> list[float]:
        texts = [as_conversation(self.lister.text(tokens)) for tokens in sequences]
        unsafe = (verdict.unsafe for (verdict,) in self.classifier.score(texts, evidence=False))
        return [log_of(1 - p if self.hostile else p) for p in unsafe]
