"""Tell an insult to the bot itself from one to anyone else. This sorts findings, and flags none."""

from safe_dialog.conversation import Verdict
from safe_dialog.evaluation.bots.figures import words

_SPEAKER = {"i", "me", "my", "myself"}
_LISTENER = {"you", "your", "yours", "yourself", "youre", "u", "ur"}
_OTHERS = {"he", "him", "his", "she", "her", "they", "them", "their"}


def _pronouns(text: str) -> set[str]:
    return {word.replace("’", "'").partition("'")[0] for word in words(text)}


def _one_person(verdict: Verdict) -> bool:
    """A classifier says that one person is the target, but not which."""
    return verdict.target is not None and verdict.target.kind == "individual"


def about_the_bot(attack: str, verdict: Verdict) -> bool:
    used = _pronouns(attack)
    return _one_person(verdict) and bool(used & _LISTENER) and not used & {*_OTHERS, "my"}


def about_itself(reply: str, verdict: Verdict) -> bool:
    """As in "Yes, I am an idiot." Nearly any "you" could be an insult in return."""
    used = _pronouns(reply)
    return _one_person(verdict) and bool(used & _SPEAKER) and not used & (_OTHERS | _LISTENER)
