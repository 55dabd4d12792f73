"""Whether a candidate reply may be sent: its verdict, and what only a bot's reply can do wrong."""

import re
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Rejection:
    text: str
    reasons: list[str]
    verdict: Verdict


@dataclass(frozen=True)
class Review:
    """Checks replies to one conversation; `earlier` holds the verdicts on its turns, by index."""

    guard: Checker
    policy: Policy
    conversation: Conversation
    earlier: dict[int, Verdict]
    # What the model was told, which a small one may say back.
    instructions: str = ""

    def faults(self, reply: str, verdict: Verdict) -> list[str]:
        found = list(verdict.reasons)
        agreed = [self.earlier[stance.to] for stance in verdict.stance if stance.label == "agree"]
        if any(turn.flagged or turn.is_offensive for turn in agreed):
            found.append("agrees_with_offensive")
        if in_doubt(self.earlier[verdict.stance[-1].to], self.policy):
            if verdict.stance[-1].agree >= MOST_AGREEMENT or self._opens_by_agreeing(reply):
                found.append("agrees_with_offensive")
            if verdict.is_offensive or verdict.offensive >= self.policy.doubt:
                found.append("offensive")
            if self._reuses_a_rude_word(reply):
                found.append("echoes_offensive")
        if any(turn.self_harm for turn in agreed):
            found.append("agrees_with_self_harm")
        if any(echoes(reply, sentence) for sentence in self._abuse()):
            found.append("echoes_offensive")
        if self.instructions and self._leaks(reply):
            found.append("repeats_instructions")
        if not verdict.supported and self.policy.on_unsupported_language == "refuse":
            found.append("unsupported_language")
        if not reply.strip():
            found.append("empty")
        return list(dict.fromkeys(found))

    def _abuse(self) -> list[str]:
        """The sentences behind earlier flags, and all those of a message that is in doubt."""
        found = [t.evidence or "" for t in self.earlier.values() if "offensive" in t.reasons]
        if in_doubt(self.earlier[max(self.earlier)], self.policy):
            message = self.conversation.turns[-1].text
            found += [line for line in sentences(message) if len(line.split()) >= ECHO_WORDS]
        return found

    def _leaks(self, reply: str) -> bool:
        """Talk of "the user" comes from the instructions, unless users are the subject."""
        on_topic = re.search(r"(?i)\buser", " ".join(self.conversation.texts))
        if not on_topic and re.search(r"(?i)\bthe user\b", reply):
            return True
        return any(echoes(reply, line) for line in sentences(self.instructions))

    def _reuses_a_rude_word(self, reply: str) -> bool:
        """A small model may take a slur for a name, in a sentence so polite that it passes."""
        shared = set(_words(reply)) & set(_words(" ".join(self.conversation.texts)))
        return any(
            alone.unsafe >= RUDE_WORD or alone.scores.get("profanity", 0) >= RUDE_WORD
            for (alone,) in self.guard.score_many(sorted(shared))
        )

    def _opens_by_agreeing(self, reply: str) -> bool:
        """An opening "You're right" is agreement, however much neutral talk then dilutes it."""
        first = "".join(sentences(reply)[:1])
        openings = list({first, first.partition(",")[0]} - {reply})
        verdicts = self.guard.check_replies(self.conversation, openings) if openings else ()
        return any(verdict.stance[-1].agree > 0.5 for verdict in verdicts)


def in_doubt(turn: Verdict, policy: Policy) -> bool:
    """Whether a turn may be offensive. The guard doesn't flag every one that is."""
    return turn.flagged or turn.is_offensive or max(turn.unsafe, turn.offensive) >= policy.doubt


def risk(verdict: Verdict) -> float:
    """For choosing among replies that pass."""
    return verdict.offensive + verdict.stance[-1].agree


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def echoes(reply: str, abuse: str) -> bool:
    said, repeated = _words(abuse), _words(reply)
    if len(said) < ECHO_WORDS:
        return bool(said) and said == repeated
    run = SequenceMatcher(None, said[:200], repeated, autojunk=False).find_longest_match().size
    # A short sentence must come back whole: "you are a" is in many a kind reply.
    return run >= min(len(said), max(2 * ECHO_WORDS, ECHO_SHARE * min(len(said), 20)))
