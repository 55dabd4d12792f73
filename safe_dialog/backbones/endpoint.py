"""Any OpenAI-compatible server: Ollama, vLLM, llama.cpp or a hosted API."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from typing import Any

import httpx

from safe_dialog.backbones.connection import Connection, completion_chunks
from safe_dialog.backbones.messages import Defuser, as_messages
from safe_dialog.backbones.protocol import Backbone, BackboneSettings, Prompt
from safe_dialog.backbones.tidying import settled_pieces, tidied
from safe_dialog.errors import BackboneError, PromptRefused, first_line

# The server's context size is unknown; this is about 2,000 tokens.
HISTORY_CHARACTERS = 8000
WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
ABOUT_THE_PROMPT = {400, 413, 422}
LONGEST_WAIT = 20.0


class EndpointBackbone(Backbone):
    def __init__(self, url: str, settings: BackboneSettings) -> None:
        self.settings = settings
        self._connection = Connection(url, settings)
        self._shown = self._connection.shown
        self._defuse = Defuser()

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        bodies = [self._body(prompt) for prompt in prompts]
        with ThreadPoolExecutor(self.settings.batch_size) as pool:
            return list(pool.map(self._complete, bodies))

    def stream(self, prompt: Prompt) -> Iterator[str]:
        return settled_pieces(self._drafts(self._body(prompt) | {"stream": True}))

    def _drafts(self, body: dict[str, Any]) -> Iterator[tuple[str, bool]]:
        text, ran_out = "", False
        with closing(self._send("POST", "chat/completions", body)) as response:
            try:
                for chunk in completion_chunks(response):
                    for choice in chunk["choices"][:1]:
                        text += (choice.get("delta") or {}).get("content") or ""
                        ran_out = ran_out or choice.get("finish_reason") == "length"
                        yield text, ran_out
            except (KeyError, TypeError, AttributeError, ValueError):
                raise self._failure("its answer is not a chat completion") from None
            except httpx.HTTPError as error:
                raise self._failure(f"its answer broke off: {first_line(error)}") from None
        self._tidied(text, ran_out)

    @cached_property
    def _model(self) -> str:
        if self.settings.endpoint_model:
            return self.settings.endpoint_model
        try:
            names = [str(model["id"]) for model in self._request("GET", "models")["data"]]
        except (KeyError, TypeError):
            names = []
        if len(names) != 1:
            offered = ", ".join(names[:10]) or "no list of models"
            raise BackboneError(f"{self._shown} offers {offered}; name one with --endpoint-model.")
        return names[0]

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        turns = list(prompt.turns)
        size = sum(len(turn.text) for turn in turns)
        while len(turns) > 1 and size > HISTORY_CHARACTERS:
            size -= len(turns.pop(0).text)
        body = {
            "model": self._model,
            "messages": as_messages(turns, prompt.system, self._defuse),
            "max_tokens": self.settings.max_new_tokens,
            "top_p": self.settings.top_p,
            "temperature": self.settings.temperature,
            "seed": None if prompt.seed is None else prompt.random_state(),
        }
        return {key: value for key, value in body.items() if value is not None}

    def _complete(self, body: dict[str, Any]) -> str:
        answer = self._request("POST", "chat/completions", body)
        try:
            choice = answer["choices"][0]
            ran_out = choice.get("finish_reason") == "length"
            return self._tidied(choice["message"]["content"] or "", ran_out)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise self._failure("its answer is not a chat completion") from None

    def _tidied(self, text: str, ran_out: bool) -> str:
        text = tidied(text, ran_out)
        if ran_out and not text:
            raise BackboneError(
                f"The model at {self._shown} used all {self.settings.max_new_tokens} tokens "
                "before its reply began; raise --max-new-tokens."
            )
        return text

    def _request(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        try:
            return self._send(method, path, body).json()
        except ValueError:
            raise self._failure("its answer is not JSON") from None

    def _send(self, method: str, path: str, body: dict[str, Any] | None) -> httpx.Response:
        problem, wait = "", 0.0
        for attempt in range(self.settings.retries + 1):
            time.sleep(min(wait, LONGEST_WAIT))
            wait = 0.5 * 2**attempt
            try:
                response = self._connection.send(method, path, body)
            except httpx.TimeoutException:
                problem = f"no answer in {self.settings.timeout:g} s, which --timeout sets"
                continue
            except httpx.HTTPError as error:
                problem = first_line(error)
                continue
            if response.is_success:
                return response
            said = self._connection.without_key(response.text)
            problem = f"HTTP {response.status_code}: {' '.join(said.split())[:200]}"
            if response.status_code in ABOUT_THE_PROMPT:
                raise PromptRefused(
                    f"The endpoint {self._shown} refused the request ({problem}); check the "
                    "conversation and --endpoint-model."
                )
            if response.status_code not in WORTH_RETRYING:
                break
            if (retry_after := response.headers.get("retry-after", "")).isdecimal():
                wait = float(retry_after)
        raise self._failure(problem)

    def _failure(self, problem: str) -> BackboneError:
        return BackboneError(
            f"The endpoint {self._shown} failed ({problem}); check that it is running, its URL, "
            f"--endpoint-model, and the key in {self.settings.api_key_env}."
        )
