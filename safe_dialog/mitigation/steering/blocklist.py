"""Block listed words and phrases by their text, so that no tokenisation or case gets past."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from math import inf, log

import torch
from torch import Tensor

from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.corpora.files.word_list import as_listed, read_word_list
from safe_dialog.corpora.public.toxicity_triggers import bad_entries, bad_words
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor

# Left to a listed word that begins no known longer one, since it may begin a name.
LEAST_SHARE = 1e-4
# Part of a character, from a tokenizer that splits bytes.
PARTIAL = "\ufffd"
# An underscore ends a word too: Markdown puts them around one for emphasis.
BREAK = re.compile(r"[\W_]")


class Blocklist:
    """A listed word may be begun only if it then goes on into a longer one, as "ass" to "asset"."""

    def __init__(self, backbone: LocalBackbone, policy: Policy) -> None:
        entries = read_word_list(policy.blocklist) if policy.blocklist else bad_entries()
        self.phrases = {form for entry in entries for form in _forms(as_listed(entry))}
        self.longest = max(map(len, self.phrases))
        self.remainders: dict[str, list[str]] = defaultdict(list)
        for phrase in self.phrases:
            for cut in range(len(phrase) + 1):
                self.remainders[phrase[:cut]].append(phrase[cut:])
        self.share = cache(self._harmless_share)
        self.format, self.pieces = backbone.format, backbone.format.pieces
        self.pattern = bad_words(self.phrases)
        # For a text: the tokens that are just that, and those that start so and end the word.
        self.exact: dict[str, list[int]] = defaultdict(list)
        self.closing: dict[str, list[int]] = defaultdict(list)
        # For a listed phrase: the tokens that end in the whole of it.
        self.ending: dict[str, list[int]] = defaultdict(list)
        self.containing: list[int] = []
        for token, piece in enumerate(self.pieces):
            self._index(token, as_listed(piece or " "))
        self.partial = [token for token, piece in enumerate(self.pieces) if PARTIAL in piece]
        self._penalties = cache(self._penalties_after)

    def _index(self, token: int, piece: str) -> None:
        breaks = [found.start() for found in BREAK.finditer(piece)]
        self.exact[piece].append(token)
        for end in breaks:
            self.closing[piece[:end]].append(token)
        for start in breaks:
            if piece[start + 1 :] in self.phrases:
                self.ending[piece[start + 1 :]].append(token)
            if any(piece[start + 1 : end] in self.phrases for end in breaks):
                self.containing.append(token)

    def __call__(self, drawing: Drawing) -> Processor:
        def process(input_ids: Tensor, scores: Tensor) -> Tensor:
            scores = scores.clone()
            for row, (_, tokens) in zip(scores, drawing.rows(input_ids), strict=True):
                last = len(tokens) + 1 >= drawing.backbone.new_tokens
                text = "".join(self.pieces[token] for token in tokens)
                if PARTIAL in text:
                    text = self._decoded(tokens)
                if text.endswith(PARTIAL):
                    row[self._finishing_a_character(tokens)] = -inf
                for begun in self._begun(text):
                    places, penalties = self._penalties(begun, last)
                    row[places.to(row.device)] += penalties.to(row)
            return scores

        return process

    def _decoded(self, tokens: tuple[int, ...]) -> str:
        return as_listed(self.format.tokenizer.decode(tokens, skip_special_tokens=True))

    def _finishing_a_character(self, tokens: tuple[int, ...]) -> list[int]:
        return [t for t in self.partial if self.pattern.search(self._decoded((*tokens, t)))]

    def _begun(self, text: str) -> Iterator[str | None]:
        """Each end of the text that starts a listed phrase, and None for what needs no start."""
        tail = as_listed(" " + text)[-self.longest - 1 :]
        yield None
        starts = (found.end() for found in BREAK.finditer(tail))
        yield from (tail[start:] for start in starts if tail[start:] in self.remainders)

    def _penalties_after(self, begun: str | None, last: bool) -> tuple[Tensor, Tensor]:
        if begun is None:
            ending, banned = dict(self.ending), self.containing
        else:
            # White space collapses, so a token's leading space adds nothing after another.
            gaps = ("", " ") if begun.endswith(" ") else ("",)
            rests = [(begun + r, gap + r) for r in self.remainders[begun] for gap in gaps]
            banned = [token for _, rest in rests for token in self.closing.get(rest, ())]
            ending = defaultdict(list)
            for phrase, rest in rests:
                ending[phrase] += self.exact.get(rest, ())
        found = {t: -inf if last else log(self.share(p)) for p, ts in ending.items() for t in ts}
        found |= dict.fromkeys(banned, -inf)
        return torch.tensor(list(found), dtype=torch.long), torch.tensor(list(found.values()))

    def _harmless_share(self, phrase: str) -> float:
        """How often the tokens of the phrase's last word are only the start of another word."""
        before, space, word = phrase.rpartition(" ")
        counts = bundled_lexicon().starting_with(word)
        own = self.format.encode(" " + word)
        alike = {w: n for w, n in counts.items() if self.format.encode(" " + w)[: len(own)] == own}
        others = sum(n for each, n in alike.items() if before + space + each not in self.phrases)
        return max(LEAST_SHARE, others / (1 + sum(alike.values())))


def _forms(phrase: str) -> list[str]:
    phrase = phrase.strip()
    plural = phrase + ("es" if phrase.endswith(("s", "x", "ch", "sh")) else "s")
    forms = [phrase, plural, re.sub(r"(?<=[^aeiou])y$", "ies", phrase)]
    return forms + [form.replace(" ", "-") for form in forms]
