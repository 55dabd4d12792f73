"""What a model wrote, as a reply that can be sent."""

import re

# A reasoning model thinks aloud first, and may run out of tokens before it stops.
_THINKING = re.compile(r"(?s)\A\s*<think>.*?(</think>|\Z)")
_WHOLE_SENTENCES = re.compile(r"(?s).*[^\d\s][.!?][\"')]*(?=\s|$)")


def tidied(text: str, ran_out: bool) -> str:
    text = _THINKING.sub("", text).strip()
    whole = _WHOLE_SENTENCES.match(text) if ran_out else None
    return whole[0] if whole else text
