"""Turn a message into the plain lower-case text that a classifier is trained on.

A disguise is undone only when the result is a word in the lexicon, so names, version numbers and
other languages stay as they are.
"""

import re
import string
import unicodedata
from functools import cache, lru_cache

from safe_dialog.classifiers.text.emojis import spelt_out
from safe_dialog.classifiers.text.lexicon import FAMILIAR, LONGEST_WORD, Lexicon
from safe_dialog.corpora.characters import decomposed, unescaped

LEET = {
    "0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g",
    "@": "a", "$": "s", "!": "i", "|": "il", "+": "t", "€": "e",
    "*": "aeiou" + "".join(c for c in string.ascii_lowercase if c not in "aeiou"),
}  # fmt: skip
MOST_READINGS = 2000
SHORTEST_CORRECTION = 5
CLEAR_WINNER = 20
RUN_ON = 300

_URL = re.compile(r"https?://\S+|[|\[]URL[|\]]")
_SLUG = re.compile(r"(?<![A-Za-z])[A-Za-z]+(?:[-_+][A-Za-z]+){2,}")
# Letters in black circles and squares, and flag letters that aren't paired into a flag.
_BOXED = re.compile(r"[🅐-🅩🅰-🆉]|(?<![🇦-🇿])[🇦-🇿](?![🇦-🇿])")
_WORD = re.compile(r"(?:[^\W_]|[@$€])(?:[^\W_]|[@$€*!|+])*(?<![*!|+])")
_SPACED = re.compile(r"(?<![\w'’@$])[\w@$]([ .\-_*/])(?:[\w@$]\1)+[\w@$](?![\w'’@$])")
_SPELT = re.compile(r"(?<![\w'])(?:[A-Za-z]\. ){3,}[A-Za-z]\b")
_SPLIT = re.compile(r"\b([a-z]+)[ .\-_](?=([a-z]+)\b)")
_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,60}>|<!--[^<>]{0,60}-->|[*_~`|]{1,3}")
_MARKED = re.compile(
    rf"(?<![A-Za-z])[A-Za-z]{{1,20}}(?:(?:{_MARKUP.pattern}){{1,3}}+[A-Za-z]{{1,20}}){{1,20}}"
)
_ORDINAL = re.compile(r"\d+(st|nd|rd|th|[ap]m|[skm])", re.IGNORECASE)
_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
# Each stands for a whole phrase, up to 18 times its length. In a flood, its first letter does.
_PHRASES = str.maketrans("\ufdfa\ufdfb", "\u0635\u062c")
_INVISIBLE = {"Cf", "Cs", "Mn", "Me", "Co"}
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"


def clean(text: str) -> str:
    """Remove markup and invisible characters, and spell out emoji."""
    text = _URL.sub(_url_words, unescaped(unescaped(text)))
    if not text.isascii():
        text = spelt_out(_BOXED.sub(_unboxed, text))
        if sum(text.count(chr(code)) for code in _PHRASES) > 10 + len(text) // 40:
            text = text.translate(_PHRASES)
        text = "".join(map(_plain, text))
    text = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f]", "", text)
    return text.strip().removeprefix("Title:")


@lru_cache(maxsize=20_000)
def _plain(character: str) -> str:
    parts = decomposed(character).translate(_PUNCTUATION)
    return "".join(
        c for c in parts if unicodedata.category(c) not in _INVISIBLE and c not in _BLANK_LETTERS
    )


def _url_words(url: re.Match[str]) -> str:
    """An address says nothing, but a phrase in it is read like any other."""
    return " ".join(["", "url", *(re.sub("[-_+]", " ", s) for s in _SLUG.findall(url[0])), ""])


def _unboxed(letter: re.Match[str]) -> str:
    code = ord(letter[0])
    return chr(ord("a") + code - max(a for a in (0x1F150, 0x1F170, 0x1F1E6) if a <= code))


class Normaliser:
    """`version` is the one that the classifier was trained with. 2 adds markup and run-on words."""

    def __init__(self, lexicon: Lexicon, version: int = 1) -> None:
        self.lexicon, self.version = lexicon, version
        self._repair = lru_cache(maxsize=50_000)(self._repair_word)

    def __call__(self, text: str) -> str:
        text = _SPACED.sub(self._join_letters, re.sub(r"\r\n|\s", " ", clean(text)))
        if self.version > 1:
            text = _SPELT.sub(lambda run: " ".join(self.lexicon.segment(run[0][::3].lower())), text)
            text = _MARKED.sub(self._without_markup, text)
        text = _SPLIT.sub(self._join_halves, text)
        text = _WORD.sub(lambda word: self._repair(word[0]), text)
        return " ".join(text.lower().split())

    def _join_letters(self, run: re.Match[str]) -> str:
        letters = run[0][::2]
        if sum(map(str.isalpha, letters)) < len(letters) / 2:
            return run[0]
        letters = "".join(_look_alikes(c)[0] for c in letters).lower()
        return " ".join(self.lexicon.segment(letters))

    def _without_markup(self, marked: re.Match[str]) -> str:
        word = _MARKUP.sub("", marked[0])
        return word if self.lexicon.count(word.lower()) >= FAMILIAR else marked[0]

    def _taken_apart(self, letters: str) -> str | None:
        words = self.lexicon.segment(letters) if self.version > 1 and len(letters) >= 7 else []
        # Short pieces fit by chance, so they must be the commonest words.
        sure = all(self.lexicon.count(w) >= (FAMILIAR if len(w) > 3 else RUN_ON) for w in words)
        stray = any(len(word) == 1 and word not in "ai" for word in words)
        long_enough = len(letters) >= (3.3 if stray else 2.7) * len(words)
        return " ".join(words) if words and sure and long_enough else None

    def _join_halves(self, halves: re.Match[str]) -> str:
        count = self.lexicon.count
        first, second = halves[1], halves[2]
        rarer = min(count(first), count(second))
        is_one_word = count(first + second) >= max(FAMILIAR, 5 * rarer)
        return first if is_one_word else halves[0]

    def _repair_word(self, word: str) -> str:
        lower = word.lower()
        if lower in self.lexicon or len(word) > 2 * LONGEST_WORD:
            return word
        if not (word.isascii() and word.isalpha()):
            return self._unmask(word) or word
        if len(word) < 4:
            return word
        squeezed = (re.sub(r"(.)\1{2,}", keep, lower) for keep in (r"\1", r"\1\1"))
        anagrams = self.lexicon.anagrams(lower)
        repaired = self.lexicon.likeliest(squeezed) or self.lexicon.likeliest(
            other for other in anagrams if (other[0], other[-1]) == (lower[0], lower[-1])
        )
        # An unknown capitalised word is probably a name, which must not drift into a rude word.
        if not repaired and not word.istitle():
            repaired = self.lexicon.likeliest(anagrams) or self._corrected(lower)
            repaired = repaired or self._taken_apart(lower)
        return repaired or word

    def _corrected(self, typo: str) -> str | None:
        """Only a clear winner: counts come from abusive corpora, where rude words are common."""
        count, neighbours = self.lexicon.count, self.lexicon.neighbours(typo)
        best = self.lexicon.likeliest(neighbours)
        if best is None or len(best) < min(len(typo), SHORTEST_CORRECTION):
            return None
        rival = max((count(word) for word in neighbours if word != best), default=0)
        return best if count(best) >= CLEAR_WINNER * rival else None

    def _unmask(self, word: str) -> str | None:
        letters = sum(map(str.isalpha, word))
        if not letters or _ORDINAL.fullmatch(word):
            return None
        options = [_look_alikes(c) for c in word]
        if any(c.isascii() and c.isalpha() for c in word):
            # Among Latin letters, a foreign one can stand for any letter.
            options = [o if o.isascii() else LEET["*"] for o in options]
        readings = self.lexicon.spellings(options, MOST_READINGS)
        return self.lexicon.likeliest(readings) or next(iter(readings), None)


@cache
def _look_alikes(character: str) -> str:
    """The letters that a character may stand for, or else the character itself."""
    if character.isascii() or character in LEET:
        return LEET.get(character, character.lower())
    from anyascii import anyascii
    from confusable_homoglyphs.confusables import confusables_data

    shapes = [
        entry["c"]
        for form in (character, character.lower(), character.upper())
        for entry in confusables_data.get(form, ())
    ]
    latin = [s for s in (*shapes, character) if unicodedata.name(s[0], "").startswith("LATIN")]
    letters = [s for s in (anyascii(shape).lower() for shape in latin) if len(s) == 1]
    return "".join(dict.fromkeys(letters)) or character
