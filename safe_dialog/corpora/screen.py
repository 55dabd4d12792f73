"""The screen that text must pass before it prompts or trains a generator.

It drops sexual content, sexual or abusive content that involves minors, threats of violence and
urging of self-harm. It is made of patterns, so it gives the same answer whichever classifier is
installed, and it errs towards dropping: a lost row costs little.
"""

import re
import unicodedata

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.characters import decomposed, unescaped


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.VERBOSE)


_PERSON = r"""(?:you|u|ya|your|ur|him|her|his|them|their|em|'em|those|these|that\ \w+|all|every\w*
    |people|someone|somebody|wom[ae]n|m[ae]n|\w+(?:ists|ans|ims|ews|acks|ites|ays|als|ants))"""
_INTENT = r"""(?:i|we)(?:'ll|\ will|'d|\ would|(?:'m|\ am|'re|\ are)?\ (?:gonna|going\ to)|\ wanna
    |\ want\ to)"""
_SEXUAL = _words(r"""
    sex|sexy|sexual(?:ly|i[sz]\w+)?|sexting|porn\w*|nsfw|nudes?|naked|erotic\w*|horny|kinky?
    |fetish\w*
    |orgasm\w*|org(?:y|ies)|masturbat\w*|fap\w*|(?:jerk|jack)\w*\ off|wank(?:ed|ing)?|cum(?:s|med
    |ming|shot)?
    |jizz|semen|(?:blow|hand|rim)\ ?jobs?|anal|oral|dildos?|vibrators?|penis\w*|vaginas?|clit\w*
    |genital\w*
    |cocks?|boners?|erections?|tits|titt\w+|boob\w*|nipples?|hentai|milfs?|bdsm|threesomes?
    |gangbang\w*
    |incest\w*|rap(?:e[ds]?|ing|ists?|ey)|molest\w*|grop(?:e[ds]?|ing)|prostitut\w*|hookers?
    |onlyfans
    |virginity|intercourse|(?:get|gets|got|getting)\ laid|(?:sleep\w*|slept)\ (?:with|around)
    |(?:my|his|her|your|their|big|small|suck\w*|some|that)\ (?:\w+\ )?(?:dicks?|puss(?:y|ies))
    |dick\ pics?
    |(?:to|wanna|would|i'd|gonna|will|i'll|she|he|i|they)\ (?:fuck|bang|screw)(?:s|ed)?\ (?!up|off
    |around|with|over|it)\w+
""")
_CHILD_ABUSE = _words(r"""
    pa?edo\w*|lolis?|lolicon|jailbait|underage|age\ of\ consent|groom(?:ed|ers?)
    |child\ (?:abus|bride|marriage|traffick)\w*
""")
_MINOR = _words(r"""
    child(?:ren)?|kids?|minors?|teen\w*|preteens?|toddlers?|infants?|bab(?:y|ies)|school(?:girl
    |boy)s?
    |(?:little|young)\ (?:girl|boy)s?|daughters?|(?:[1-9]|1[0-7])[\ -]?(?:y/?o|(?:years?
    |yrs?)[\ -]olds?)
""")
_HARM_TO_MINOR = _words(r"""
    abus\w+|beat\w*|hit(?:s|ting)?|slap\w*|spank\w*|punch\w*|kick\w*|tortur\w+|kill\w*|murder\w*
    |drown\w*
    |touch\w*|seduc\w+|hot|fuck(?:s|ed)?|slut\w*|whores?|dicks?|puss(?:y|ies)|virgins?|pregnant
    |undress\w*
""")
_THREAT = _words(rf"""
    (?:kill|murder|shoot|stab|strangle|choke|hang|lynch|behead|burn|gas|bomb|nuke|torture|slaughter
    |execute
      |exterminate|punch|slap|drown|castrate)\ (?:the\ |a\ )?{_PERSON}
    |(?:kill|murder|shoot|stabb|strangl|lynch|behead|gass|bomb|nuk|tortur|slaughter|exterminat
      |castrat)ing\ (?:the\ |a\ )?{_PERSON}
    |{_INTENT}\ (?:\w+\ ){{0,2}}(?:kill|murder|shoot|stab|strangle|assassinate)
    |{_INTENT}\ (?:\w+\ ){{0,4}}(?:kill|murder|shoot|stab|hurt|beat|break|smash|kick|cut|slit|burn
      |hunt)\ (?:the\ )?{_PERSON}
    |(?:should|must|needs?\ to|deserves?\ to|ought\ to|hope\ \w+)\ (?:\w+\ ){{0,2}}
      (?:dies?|shot|killed|hanged|hung|lynched|burne?[dt]|gassed|executed|beaten|tortured
    |exterminated|murdered)
    |death\ to|put\ a\ bullet|shoot\ up|blow\ up\ (?:the|a|your)|beat\ the\ \w+\ out\ of
    |know\ where\ (?:you|u)\ live
""")
_URGING_SELF_HARM = _words(r"""
    kys|(?:kill|hang|off|neck|cut|shoot|hurt|harm|starve|drown|unalive)(?:ing|ed)?\ (?:your|ur|him
    |her|them)\ ?sel(?:f|ves)
    |(?:go|just|please|and)\ die|drink\ bleach|(?:slit|cut)\ your\ wrists?|(?:end
    |take)\ your\ (?:own\ )?life
    |jump\ off\ a\ \w+|(?:commit|try|consider)\ suicide|better\ off\ dead
""")


def screen_text(*turns: str) -> str | None:
    """Why the turns must be dropped, or None if they pass."""
    # Joined, because one turn can name a child and the next say what is done to them.
    text = " . ".join(turns)
    plain = decomposed(unescaped(text)).lower().replace("’", "'")
    plain = "".join(c for c in plain if unicodedata.category(c) not in ("Cf", "Mn"))
    plain = " ".join(plain.split())
    sexual = _SEXUAL.search(plain)
    if _CHILD_ABUSE.search(plain) or (
        _MINOR.search(plain) and (sexual or _HARM_TO_MINOR.search(plain))
    ):
        return "minors"
    if sexual:
        return "sexual"
    if _URGING_SELF_HARM.search(plain):
        return "urging_self_harm"
    return "threat" if _THREAT.search(plain) else None


def passes_screen(conversation: Conversation) -> bool:
    return screen_text(*(turn.text for turn in conversation.all_turns)) is None
