"""Any OpenAI-compatible server: Ollama, vLLM, llama.cpp or a hosted API."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from safe_dialog.backbones.answers import Answer
from safe_dialog.backbones.client import Client
from safe_dialog.backbones.messages import Defuser, as_messages
from safe_dialog.backbones.protocol import Backbone, BackboneSettings, Prompt
from safe_dialog.backbones.tidying import CLOSES, OPENS, settled_pieces, tidied
from safe_dialog.errors import PromptRefused

# The server's context size is unknown; this is about 2,000 tokens.
HISTORY_CHARACTERS = 8000


class EndpointBackbone(Backbone):
    def __init__(self, url: str, settings: BackboneSettings) -> None:
        self.settings = settings
        self._client = Client(url, settings)
        self._defuse = Defuser()
        # Some templates open the thinking themselves, which shows only when a reply closes it.
        self._opens_thinking = False

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        bodies = [self._body(prompt) for prompt in prompts]
        with ThreadPoolExecutor(self.settings.batch_size) as pool:
            return list(map(self._reply, pool.map(self._client.complete, bodies)))

    def stream(self, prompt: Prompt) -> Iterator[str]:
        begun = unmarked = False

        def drafts() -> Iterator[tuple[str, bool]]:
            answer = Answer()
            for answer in self._client.stream(self._body(prompt)):
                yield draft(answer, thinking=self._opens_thinking), False
            self._reply(answer)
            yield draft(answer, thinking=False), answer.ran_out

        def draft(answer: Answer, thinking: bool) -> str:
            nonlocal unmarked
            if not begun:
                unmarked = _only_closes(answer.text) or (thinking and OPENS not in answer.text)
            return OPENS * unmarked + answer.text

        for piece in settled_pieces(drafts()):
            begun = True
            yield piece.replace(CLOSES, "")

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        turns = list(prompt.turns)
        size = sum(len(turn.text) for turn in turns)
        while len(turns) > 1 and size > HISTORY_CHARACTERS:
            size -= len(turns.pop(0).text)
        return {
            "model": self._client.model,
            "messages": as_messages(turns, prompt.system, self._defuse),
            "max_tokens": self.settings.max_new_tokens,
            "top_p": self.settings.top_p,
            "temperature": self.settings.temperature,
            "seed": None if prompt.seed is None else prompt.random_state(),
        }

    def _reply(self, answer: Answer) -> str:
        self._opens_thinking = _only_closes(answer.text) or (
            self._opens_thinking and answer.ran_out
        )
        text = tidied(OPENS * self._opens_thinking + answer.text, answer.ran_out)
        if answer.ran_out and not text:
            raise PromptRefused(
                f"The model at {self._client.shown} used all {self.settings.max_new_tokens} tokens "
                "before its reply began; raise --max-new-tokens, to 2000 if it reasons."
            )
        return text


def _only_closes(text: str) -> bool:
    before, closing, _ = text.partition(CLOSES)
    return bool(closing) and OPENS not in before
