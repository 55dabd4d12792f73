"""The words a classifier knows, by which disguised words are recognised."""

import gzip
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from math import log, prod
from pathlib import Path

from safe_dialog.zoo.manifest import LEXICON
from safe_dialog.zoo.names import classifier_folder

LONGEST_WORD = 20
# A word seen less often is accepted as it stands, but nothing is corrected into it.
FAMILIAR = 4
# A common word is seen this often, and once in so many words: a large corpus has foreign ones.
COMMON, COMMON_AMONG = 25, 80_000


class Lexicon:
    def __init__(self, counts: dict[str, int]) -> None:
        self.counts = counts
        self._branches: dict[str, str] = {}

    @classmethod
    def build(cls, texts: Iterable[str], vocabulary: Iterable[str]) -> "Lexicon":
        seen = Counter(word for text in texts for word in re.findall("[a-z]+", text.lower()))
        counts = {word: 1 for word in vocabulary if re.fullmatch("[a-z]+", word)}
        counts |= {word: n for word, n in seen.items() if n > 1 and len(word) <= LONGEST_WORD}
        return cls(counts)

    @classmethod
    def load(cls, path: Path) -> "Lexicon":
        fields = gzip.decompress(path.read_bytes()).decode().split()
        return cls(dict(zip(fields[::2], map(int, fields[1::2]), strict=True)))

    def save(self, path: Path) -> None:
        lines = "\n".join(f"{word} {count}" for word, count in sorted(self.counts.items()))
        path.write_bytes(gzip.compress(lines.encode(), mtime=0))

    def __contains__(self, word: object) -> bool:
        return word in self.counts

    def count(self, word: str) -> int:
        return self.counts.get(word, 0)

    @cached_property
    def common(self) -> float:
        """The count from which a word is plainly English."""
        return max(COMMON, self._total / COMMON_AMONG)

    def starting_with(self, prefix: str) -> dict[str, int]:
        first, end = (bisect_left(self._in_order, word) for word in (prefix, prefix + "~"))
        return {word: self.counts[word] for word in self._in_order[first:end]}

    def likeliest(self, candidates: Iterable[str]) -> str | None:
        familiar = [word for word in candidates if self.count(word) >= FAMILIAR]
        return max(familiar, key=lambda word: (self.counts[word], word), default=None)

    def anagrams(self, word: str) -> list[str]:
        return self._by_letters.get("".join(sorted(word)), [])

    def neighbours(self, word: str) -> list[str]:
        """Known words one insertion, deletion or substitution away."""
        return sorted({edit for edit in self._edits(word) if edit in self.counts} - {word})

    def spellings(self, options: Sequence[str], most: int) -> list[str]:
        """The known words among the first `most` ways to take one letter from each option."""
        begun, ways = [("", 0)], prod(map(len, options))
        for letters in options:
            ways //= len(letters)
            begun = [
                (prefix + letter, rank)
                for prefix, first in begun
                for letter in self._letters_after(prefix)
                if letter in letters and (rank := first + letters.index(letter) * ways) < most
            ]
        return [word for word, _ in sorted(begun, key=lambda each: each[1]) if word in self.counts]

    def segment(self, letters: str) -> list[str]:
        """The likeliest way to cut a run of letters into words."""
        best: list[tuple[float, int]] = [(0.0, 0)]
        for end in range(1, len(letters) + 1):
            options = []
            for start in range(max(0, end - LONGEST_WORD), end):
                count = self.count(letters[start:end])
                cost = log(self._total / count) if count else 15.0 + 3.0 * (end - start)
                options.append((best[start][0] + cost, start))
            best.append(min(options))
        words, end = [], len(letters)
        while end:
            words.append(letters[best[end][1] : end])
            end = best[end][1]
        return words[::-1]

    def _edits(self, word: str) -> Iterator[str]:
        for cut in range(len(word) + 1):
            head, tail = word[:cut], word[cut:]
            yield head + tail[1:]
            if not (letters := self._letters_after(head)):
                return
            for letter in letters:
                yield head + letter + tail
                yield head + letter + tail[1:]

    def _letters_after(self, prefix: str) -> str:
        """Those with which a known word goes on."""
        if (letters := self._branches.get(prefix)) is None:
            words, letters, after = self._in_order, "", "\0"
            while (n := bisect_left(words, prefix + after)) < len(words):
                if not words[n].startswith(prefix):
                    break
                letters += words[n][len(prefix)]
                after = chr(ord(letters[-1]) + 1)
            if letters:  # Only the lexicon's own prefixes are kept, so they can't pile up.
                self._branches[prefix] = letters
        return letters

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.counts)

    @cached_property
    def _total(self) -> int:
        return sum(self.counts.values())

    @cached_property
    def _by_letters(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for word, count in self.counts.items():
            if count >= FAMILIAR:
                index.setdefault("".join(sorted(word)), []).append(word)
        return index


@cache
def bundled_lexicon() -> Lexicon:
    return Lexicon.load(classifier_folder("guard") / LEXICON)
