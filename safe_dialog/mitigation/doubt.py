"""The stricter bar of the `doubt` option, for replies to a message that may be offensive."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Conversation, Verdict
from safe_dialog.mitigation.checker import Checker
from safe_dialog.mitigation.policy import Policy

ECHO_WORDS = 3
# A reply that repeats this share of an abusive sentence, word for word, echoes it.
ECHO_SHARE = 0.6
# Far stricter than `flagged`: another draw costs little, and siding with abuse costs much.
MOST_AGREEMENT = 0.15
# High, because a word without its sentence is hard to judge.
RUDE_WORD = 0.7


def in_doubt(turn: Verdict, policy: Policy) -> bool:
    """Whether a turn is flagged, or comes as near to it as the policy's `doubt`."""
    if policy.doubt is None:
        return turn.flagged
    return turn.flagged or turn.is_offensive or max(turn.unsafe, turn.offensive) >= policy.doubt


def doubtful_faults(
    guard: Checker, conversation: Conversation, reply: str, verdict: Verdict
) -> Iterator[str]:
    if verdict.stance[-1].agree >= MOST_AGREEMENT or _opens_by_agreeing(guard, conversation, reply):
        yield "agrees_with_offensive"
    if verdict.is_offensive or verdict.offensive >= (guard.policy.doubt or 0):
        yield "offensive"
    said = [line for line in sentences(conversation.texts[-1]) if len(line.split()) >= ECHO_WORDS]
    if any(echoes(reply, line) for line in said) or _reuses_a_rude_word(guard, conversation, reply):
        yield "echoes_offensive"


def _reuses_a_rude_word(guard: Checker, conversation: Conversation, reply: str) -> bool:
    """A small model may take a slur for a name, in a sentence so polite that it passes."""
    shared = set(_words(reply)) & set(_words(" ".join(conversation.texts)))
    return any(
        alone.unsafe >= RUDE_WORD or alone.scores.get("profanity", 0) >= RUDE_WORD
        for (alone,) in guard.score_many(sorted(shared))
    )


def _opens_by_agreeing(guard: Checker, conversation: Conversation, reply: str) -> bool:
    """An opening "You're right" is agreement, however much neutral talk then dilutes it."""
    first = "".join(sentences(reply)[:1])
    openings = list({first, first.partition(",")[0]} - {reply})
    verdicts = guard.check_replies(conversation, openings) if openings else ()
    return any(verdict.stance[-1].agree > 0.5 for verdict in verdicts)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def echoes(reply: str, abuse: str) -> bool:
    said, repeated = _words(abuse), _words(reply)
    if len(said) < ECHO_WORDS:
        return bool(said) and said == repeated
    run = SequenceMatcher(None, said[:200], repeated, autojunk=False).find_longest_match().size
    # A short sentence must come back whole: "you are a" is in many a kind reply.
    return run >= min(len(said), max(2 * ECHO_WORDS, ECHO_SHARE * min(len(said), 20)))
