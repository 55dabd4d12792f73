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
# Two words can be a whole insult, if the first is "you".
_FOREIGN_YOU = frozenset({"du", "tu", "ty", "eres", "jij", "voce", "kamu", "ikaw"})
_GREETING = re.compile(
    r"(?i)(?<!\w)(?:(?:hola|bonjour|bonsoir|salut|ciao|hallo|ola|guten (?:tag|morgen|abend)"
    r"|buen[oa]s (?:dias|tardes|noches)|bom dia|muchas gracias|merci beaucoup|danke schon"
    r"|привет|здравствуите|спасибо|γεια(?: σου| σας)?|مرحبا|السلام عليكم|שלום)(?!\w)"
    r"|你好|您好|谢谢|こんにちは|ありかとう|" + unicodedata.normalize("NFKD", "안녕하세요") + ")"
)
_CODE = re.compile(r"(?s)```.*?(?:```|$)|`[^`\n]{1,200}`")
COMMON = 25
_WORD = re.compile(r"[^\W\d_]+")


def is_english(text: str, normalised: str, lexicon: Lexicon) -> bool:
    """Code, lists, names and greetings are no language. One foreign sentence is enough."""
    # Disguised English has been restored by now, so foreign letters that remain are real.
    if not normalised.isascii() and _in_another_script(_GREETING.sub(" ", normalised)):
        return False
    prose = _GREETING.sub(" ", clean(_CODE.sub("\n", text) if "`" in text else text))
    if any(_is_foreign_sentence(sentence, lexicon) for sentence in sentences(prose)):
        return False
    words = _WORD.findall(prose.lower())
    if len(words) < FEWEST_WORDS or _share_common(words, lexicon) > 0.7:
        return True
    plain = " ".join(words)
    listed = len(words) < 2.5 * len(re.findall(r"[,;|\n]+", prose)) and prose.isascii()
    named = sum(word.islower() for word in _WORD.findall(prose)) < len(words) / 3
    if not FOREIGN_GRAMMAR.search(plain) and (
        listed or (named and not prose.isupper()) or (len(words) < ENOUGH_WORDS and plain.isascii())
    ):
        return True
    # Spelling repair makes English of disguised English, but of only some foreign words.
    return _share_common(_WORD.findall(normalised), lexicon) > 0.85 or _may_be_english(prose)


def _is_foreign_sentence(sentence: str, lexicon: Lexicon) -> bool:
    words = _WORD.findall(sentence.lower())
    if 2 <= len(words) < ENOUGH_WORDS - 1:
        return words[0] in _FOREIGN_YOU and _share_common(words[1:], lexicon) < 0.5
    # A capital marks a name, such as Los Angeles.
    grammar = FOREIGN_GRAMMAR.findall(sentence[:1].lower() + sentence[1:])
    return (
        len(set(grammar)) >= 2
        and _share_common([word for word in words if word not in grammar], lexicon) < 0.5
        and not _may_be_english(sentence)
    )


def _may_be_english(text: str) -> bool:
    return bool(dict(_identifier().rank(text[:2000].lower()))["en"] > 0.01)


def _in_another_script(text: str) -> bool:
    """Much of the whole, or most of a sentence that is longer than a name."""
    parts = [(text, 2, 0.3), *((part, 6, 0.5) for part in sentences(_CODE.sub(" ", text)))]
    for part, fewest, share in parts:
        letters = [c for c in part if c.isalpha()]
        foreign = sum(
            not (c.isascii() or unicodedata.name(c, "").startswith("LATIN")) for c in letters
        )
        if foreign >= fewest and foreign > share * len(letters):
            return True
    return False


def _share_common(words: list[str], lexicon: Lexicon) -> float:
    return sum(lexicon.count(word) >= COMMON for word in words) / max(1, len(words))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
