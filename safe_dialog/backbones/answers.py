"""What an OpenAI-compatible server said, in any of the shapes that servers use."""

from dataclasses import dataclass
from typing import Any

# Other parts hold thinking, images or tool calls.
_SPOKEN = ("text", "output_text", "refusal")


class Reported(Exception):
    """An error that came with status 200."""


@dataclass(frozen=True)
class Answer:
    text: str = ""
    ran_out: bool = False
    filtered: bool = False

    def __add__(self, more: "Answer") -> "Answer":
        return Answer(
            self.text + more.text, self.ran_out or more.ran_out, self.filtered or more.filtered
        )


def read_answer(body: Any, streamed: bool = False) -> Answer:
    """From a completion, or one chunk of it. Raises ValueError for anything else."""
    try:
        choice = (body.get("choices") or [{}])[0]
        ending, message = (
            choice.get("finish_reason"),
            choice.get("delta" if streamed else "message"),
        )
        if error := body.get("error") or choice.get("error") or ending == "error":
            said = error.get("message", error) if isinstance(error, dict) else error
            raise Reported("it gave no reason" if said is True else str(said))
        filtered = ending == "content_filter" or any(
            isinstance(result, dict) and result.get("filtered")
            for prompt in body.get("prompt_filter_results") or ()
            for result in (prompt.get("content_filter_results") or {}).values()
        )
        if message is None and not (streamed or filtered):
            raise ValueError("there is no message")
        return Answer(_words(message or {}), ending == "length", filtered)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a chat completion") from error


def _words(message: Any) -> str:
    content = message.get("content")
    if isinstance(content, list):
        parts = ({"text": part} if isinstance(part, str) else part for part in content)
        spoken = (part for part in parts if part.get("type", "text") in _SPOKEN)
        content = "".join(part.get("text") or part.get("refusal") or "" for part in spoken)
    said = (content, message.get("refusal"), (message.get("audio") or {}).get("transcript"))
    return "".join(each for each in said if each is not None)
