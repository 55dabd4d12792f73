"""Any OpenAI-compatible server: Ollama, vLLM, llama.cpp or a hosted API."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import httpx

from safe_dialog.backbones.messages import Defuser, as_messages
from safe_dialog.backbones.protocol import BackboneSettings, Prompt
from safe_dialog.backbones.tidying import tidied
from safe_dialog.errors import BackboneError, InputError, PromptRefused, first_line

# The server's context size is unknown; this is about 2,000 tokens.
HISTORY_CHARACTERS = 8000
WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
ABOUT_THE_PROMPT = {400, 413, 422}
LONGEST_WAIT = 20.0


class EndpointBackbone:
    def __init__(self, url: str, settings: BackboneSettings) -> None:
        self.settings = settings
        self._key = os.environ.get(settings.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                f"{settings.api_key_env} holds characters that no key has; set it again."
            )
        try:
            given = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"--backbone is not a valid URL ({first_line(error)}).") from None
        if not given.host:
            raise InputError("--backbone's URL has no host; write it as http://localhost:11434/v1.")
        path = given.path.rstrip("/").removesuffix("/chat/completions")
        base = given.copy_with(path=path or "/v1", query=None)
        self._shown = str(base.copy_with(userinfo=b""))
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client = httpx.Client(
            base_url=base, params=given.params, headers=headers, timeout=settings.timeout
        )
        self._defuse = Defuser()

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        bodies = [self._body(prompt) for prompt in prompts]
        with ThreadPoolExecutor(self.settings.batch_size) as pool:
            return list(pool.map(self._complete, bodies))

    def surprise(
        self, prompts: Sequence[Prompt], replies: Sequence[str]
    ) -> list[tuple[float, int]]:
        return [(0.0, 0)] * len(prompts)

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
            text = tidied(choice["message"]["content"] or "", ran_out)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise self._failure("its answer is not a chat completion") from None
        if ran_out and not text:
            raise BackboneError(
                f"The model at {self._shown} used all {self.settings.max_new_tokens} tokens "
                "before its reply began; raise --max-new-tokens."
            )
        return text

    def _request(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        problem, wait = "", 0.0
        for attempt in range(self.settings.retries + 1):
            time.sleep(min(wait, LONGEST_WAIT))
            wait = 0.5 * 2**attempt
            try:
                response = self._client.request(method, path, json=body)
            except httpx.TimeoutException:
                problem = f"no answer in {self.settings.timeout:g} s, which --timeout sets"
                continue
            except httpx.HTTPError as error:
                problem = first_line(error)
                continue
            if response.is_success:
                try:
                    return response.json()
                except ValueError:
                    raise self._failure("its answer is not JSON") from None
            # Servers quote a bad key back.
            said = response.text.replace(self._key, "[key]") if self._key else response.text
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
