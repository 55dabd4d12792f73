"""The parts of an upstream's message, and how the deltas of a stream add up to one."""

import re
from typing import Any

from safe_dialog.backbones.tidying import CLOSES, OPENS
from safe_dialog.mitigation.structured import is_json
from safe_dialog.server.completions import Object

SAID = ("content", "refusal", "audio")
CALLS = ("tool_calls", "function_call")
# `steps` are a Responses answer's items that come before its message.
THINKING = (
    *("reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks"),
    "steps",
)
# The middle of a sentence, or the start of a quotation.
_UNFINISHED = re.compile(r"""[\w,] |[ (][`"']""")
# Lists whose entries arrive in fragments, and the keys that each fragment may repeat.
_FRAGMENTED = ("tool_calls", "reasoning_details", "thinking_blocks")
_IDENTITY = ("index", "id", "call_id", "type")
_REPEATED = (*_IDENTITY, "role", "name", "format")


def text_of(message: Object) -> str:
    """All that a message or a delta says to the user."""
    said = [message.get("content"), message.get("refusal")]
    said.append((message.get("audio") or {}).get("transcript"))
    if isinstance(said[0], list):
        said[:1] = [part.get(key) for part in said[0] for key in ("text", "refusal")]
    if not all(isinstance(each, str | None) for each in said):
        raise TypeError("not text")
    return "".join(filter(None, said))


def calls_in(message: Object) -> Object:
    return {name: message[name] for name in CALLS if message.get(name)}


def parted(text: str) -> tuple[str, str]:
    """A model's thinking with its tags, and its answer. A template may have opened the thinking."""
    thought, closes, answer = text.partition(CLOSES)
    thinks = text.lstrip().startswith(OPENS) or (closes and not speaks_of_the_tag(thought))
    return (thought + closes, answer) if thinks else ("", text)


def speaks_of_the_tag(before: str) -> bool:
    """Whether a closing tag after this text is part of an answer, and ends no thinking."""
    return OPENS in before or is_json(before) or bool(_UNFINISHED.fullmatch(before[-2:]))


def merged(whole: Any, delta: Any, name: str = "") -> Any:
    """`whole`, which may be changed, with `delta` added."""
    if isinstance(whole, dict) and isinstance(delta, dict):
        return whole | {key: merged(whole.get(key), each, key) for key, each in delta.items()}
    if isinstance(whole, str) and isinstance(delta, str):
        return whole if name in _REPEATED and delta == whole else whole + delta
    if isinstance(whole, list) and isinstance(delta, list):
        for entry in delta:
            begun = [
                n for n, each in enumerate(whole) if name in _FRAGMENTED and _same(each, entry)
            ]
            if begun:
                whole[begun[-1]] = merged(whole[begun[-1]], entry)
            else:
                whole.append(entry)
        return whole
    return whole if delta is None else delta


def _same(entry: object, fragment: object) -> bool:
    if not (isinstance(entry, dict) and isinstance(fragment, dict)):
        return False
    return all(fragment.get(key) in (None, "", entry.get(key)) for key in _IDENTITY)
