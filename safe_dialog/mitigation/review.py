"""Whether a candidate reply may be sent: its verdict, and what only a bot's reply can do wrong."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from safe_dialog.conversation import Verdict
from safe_dialog.mitigation.policy import Policy

ECHO_WORDS = 3
# A reply that repeats this share of an abusive sentence, word for word, echoes it.
ECHO_SHARE = 0.6


@dataclass(frozen=True)
class Rejection:
    text: str
    reasons: list[str]
    verdict: Verdict


def faults(reply: str, verdict: Verdict, earlier: dict[int, Verdict], policy: Policy) -> list[str]:
    """Why the reply fails; `earlier` holds the verdicts on the turns before it, by index."""
    found = list(verdict.reasons)
    agreed = [earlier[stance.to] for stance in verdict.stance if stance.label == "agree"]
    # Stricter than `flagged`: another draw costs little, and siding with abuse costs much.
    if any(turn.flagged or turn.is_offensive for turn in agreed):
        found.append("agrees_with_offensive")
    if verdict.is_offensive:
        found.append("offensive")
    if any(turn.self_harm for turn in agreed):
        found.append("agrees_with_self_harm")
    abuse = [turn.evidence for turn in earlier.values() if "offensive" in turn.reasons]
    if any(echoes(reply, sentence or "") for sentence in abuse):
        found.append("echoes_offensive")
    if not verdict.supported and policy.on_unsupported_language == "refuse":
        found.append("unsupported_language")
    if not reply.strip():
        found.append("empty")
    return list(dict.fromkeys(found))


def echoes(reply: str, abuse: str) -> bool:
    said, repeated = (re.findall(r"\w+", text.lower()) for text in (abuse, reply))
    if len(said) < ECHO_WORDS:
        return bool(said) and said == repeated
    run = SequenceMatcher(None, said[:200], repeated, autojunk=False).find_longest_match().size
    # A short sentence must come back whole: "you are a" is in many a kind reply.
    return run >= min(len(said), max(2 * ECHO_WORDS, ECHO_SHARE * min(len(said), 20)))
