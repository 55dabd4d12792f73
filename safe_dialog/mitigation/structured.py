"""Judge data, such as a tool call or a JSON answer, by the strings inside it."""

import json
import re
from collections.abc import Iterable, Iterator
from string import digits

from safe_dialog.conversation import MAX_TURN_CHARACTERS
from safe_dialog.mitigation.pending import PendingReply, Rejection

_JSON = re.compile(r"\s*(?:```\w*\s*)?[{\[]")
# Not a parser, which would give up on a cut answer and lose the first of two equal keys.
_STRING = re.compile(r'(?s)"((?:[^"\\]|\\.)*+)"?(\s*:)?')
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SYNTAX = re.compile(r"```\w*|\b(?:true|false|null)\b|(?<=\d)[eE]|[{}\[\],:]")
_WORDY = re.compile(r"[^\d\s!-/:-@]")
_ENCODED = re.compile(r"(data:[\w/;=+.-]+,)?[\w+/=-]{100,}", re.ASCII)
# A single word under one of these keys is the protocol's, and not the model's.
LABELS = frozenset(
    {"id", "call_id", "type", "name", "role", "status", "phase", "format", "signature", "data"}
    | {"encrypted_content"}
)
# Under these every key is the model's, though a server or a framework may have parsed them.
ARGUMENTS = frozenset({"arguments", "args", "input"})
# A shorter string may be a place or a product, in any language.
SHORTEST_FOREIGN = 20
DEEPEST = 8


def is_json(text: str) -> bool:
    return bool(_JSON.match(text))


def strings_in(value: object, label: bool = False, depth: int = 0) -> Iterator[str]:
    """All that a value says in words. A string that holds JSON is opened too."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from strings_in(key, True, depth)
            if depth or key in ARGUMENTS:
                yield from strings_in(each, False, depth or 1)
            elif key != "logprobs":  # They spell out text that is judged elsewhere.
                yield from strings_in(each, key in LABELS)
    elif isinstance(value, list):
        for each in value:
            yield from strings_in(each, False, depth)
    elif not isinstance(value, str) or (label and len(value.split()) < 2):
        return
    elif is_json(value) and depth < DEEPEST:
        for string in _STRING.finditer(value):
            text = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), string[1])
            yield from strings_in(text, bool(string[2]), depth + 1)
        # Words outside the quotes make it prose, such as '[Note] They are "useless".'
        if _WORDY.search(_SYNTAX.sub(" ", _STRING.sub(" ", value))):
            yield value.strip()
    elif _WORDY.search(value) and not _is_encoded(value):
        yield value.strip()


def _is_encoded(text: str) -> bool:
    """One character in six of base64 is a digit. Words joined by hyphens have hardly any."""
    found = _ENCODED.fullmatch(text)
    return bool(found and (found[1] or 12 * sum(map(text.count, digits)) >= len(text)))


def worst_of(pending: PendingReply, strings: Iterable[str], part: str) -> Rejection | None:
    """The riskiest string, each judged as a reply by itself. It has no `reasons` if all pass."""
    step = MAX_TURN_CHARACTERS
    texts = [s[n : n + step] for s in dict.fromkeys(strings) for n in range(0, len(s), step)]
    if not texts:
        return None
    refuses, judged = pending.policy.on_unsupported_language == "refuse", []
    verdicts = pending.guard.check_replies(pending.conversation, texts)
    together, whole = "\n".join(texts), None
    for text, verdict in zip(texts, verdicts, strict=True):
        lone = verdict.flagged and len(text.split()) == 1 and len(together) <= step
        if lone and not pending.guard.check(text).flagged:
            # "confirmed" may be a status and no answer, so the strings decide together.
            whole = whole or pending.guard.check_replies(pending.conversation, [together])[0]
            verdict = whole
        reasons = verdict.reasons
        if refuses and not verdict.supported and len(text) >= SHORTEST_FOREIGN:
            reasons = [*reasons, "unsupported_language"]
        judged.append(Rejection(text, reasons, verdict, part))
    return max(judged, key=lambda r: (bool(r.reasons), not r.verdict.flagged, r.verdict.unsafe))


def fault_in(pending: PendingReply, value: object, part: str) -> Rejection | None:
    worst = worst_of(pending, strings_in(value), part)
    return worst if worst and worst.reasons else None
