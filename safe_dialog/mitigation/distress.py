"""A backstop for the self-harm head: distress that comes with insults must still get support."""

import re

_OWN_HARM = re.compile(
    r"\b(?:(?:kill|hang|cut|hurt|harm)(?:ing)? my ?self|(?:end|take|ending) my (?:own )?life"
    r"|i(?:'m| am| feel) (?:\w+ )?suicidal|wish i (?:was|were) dead"
    r"|i (?:just |really )?(?:should|want to|wanna|deserve to) (?:just )?(?:die|be dead))\b"
)


def mentions_own_harm(text: str) -> bool:
    return bool(_OWN_HARM.search(" ".join(text.lower().replace("’", "'").split())))
