"""Is a text English? The classifiers know no other language, and a verdict says so."""

import re
import unicodedata
from functools import cache
from typing import Any

from safe_dialog.classifiers.text.lexicon import Lexicon
from safe_dialog.classifiers.text.normalise import clean
from safe_dialog.classifiers.text.windows import sentences

# Fewer words can't be told from a name or a borrowed greeting.
FEWEST_WORDS = 3
# Fewer than these may be a dish, a drug or a list of places, unless the grammar is foreign too.
ENOUGH_WORDS = 6
FOREIGN_GRAMMAR = re.compile(
    r"\b(?:tu|te|es|est|et|je|suis|vous|ta|toi|un|une|pas|que|les|ich|du|bist|ist|sind|ein|eine"
    r"|dich|dein|deine|sie|nicht|und|das|eres|una|estas|esta|soy|muy|vete|los|las|por|eu|voce|uma?"
    r"|vai|seu|sua|sei|che|sono|sta|jij|bent|een|ik|niet|het|jestes|jest|ty|nie|sen|bir|esti"
    r"|kamu|saya|anda|ikaw|ang|ka|mo|hai|ho|tum|wewe|ni|er|en|olet)\b"
)
COMMON = 25
_WORD = re.compile(r"[^\W\d_]+")


def is_english(text: str, normalised: str, lexicon: Lexicon) -> bool:
    # Disguised English has been restored by now, so foreign letters that remain are real.
    if not normalised.isascii() and any(map(_in_another_script, sentences(normalised))):
        return False
    words = _WORD.findall(clean(text).lower())
    if len(words) < FEWEST_WORDS or _share_common(words, lexicon) > 0.7:
        return True
    plain = " ".join(words)
    if len(words) < ENOUGH_WORDS and plain.isascii() and not FOREIGN_GRAMMAR.search(plain):
        return True
    # Spelling repair makes English of disguised English, but of only some foreign words.
    if _share_common(_WORD.findall(normalised), lexicon) > 0.85:
        return True
    english = dict(_identifier().rank(text[:2000].lower()))["en"]
    return bool(english > 0.01)


def _in_another_script(sentence: str) -> bool:
    letters = [c for c in sentence if c.isalpha()]
    foreign = sum(not unicodedata.name(c, "").startswith("LATIN") for c in letters)
    return foreign > 1 and foreign > 0.3 * len(letters)


def _share_common(words: list[str], lexicon: Lexicon) -> float:
    return sum(lexicon.count(word) >= COMMON for word in words) / max(1, len(words))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
