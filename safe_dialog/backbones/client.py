"""Ask an OpenAI-compatible server for completions: its model, retries, and what to advise."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import httpx

from safe_dialog.backbones.answers import Answer, Reported, read_answer
from safe_dialog.backbones.connection import Connection, completion_chunks
from safe_dialog.backbones.protocol import BackboneSettings
from safe_dialog.errors import BackboneError, PromptRefused, first_line

logger = logging.getLogger(__name__)

T = TypeVar("T")
Body = dict[str, Any]
WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
ABOUT_THE_PROMPT = {400, 413, 422}
LONGEST_WAIT = 20.0
# What a model may refuse, and what goes in its place. Reasoning models refuse the first three.
STAND_INS = {
    "max_tokens": "max_completion_tokens",
    "top_p": None,
    "temperature": None,
    "seed": None,
}
_UNSUPPORTED = re.compile(r"(?i)unsupported|not support|unrecognized|unknown (field|name|param)")


class Flags(NamedTuple):
    """The options that a message tells the user to check."""

    url: str = "--backbone"
    model: str = "--endpoint-model"
    timeout: str = "--timeout"


class _Unsupported(Exception):
    pass


class Client:
    def __init__(self, url: str, settings: BackboneSettings, flags: Flags | None = None) -> None:
        self.settings, self._flags = settings, flags or Flags()
        self._connection = Connection(url, settings, self._flags.url)
        self.shown = self._connection.shown
        self._unsupported: set[str] = set()

    @cached_property
    def model(self) -> str:
        if self.settings.endpoint_model:
            return self.settings.endpoint_model
        try:
            names = [str(each["id"]) for each in self._send("models", None, self._json)["data"]]
        except (KeyError, TypeError):
            names = []
        if len(names) != 1:
            offered = ", ".join(names[:10]) or "no list of models"
            raise BackboneError(
                f"{self.shown} offers {offered}; name one with {self._flags.model}."
            )
        return names[0]

    def complete(self, body: Body) -> Answer:
        with self._reading():
            return self._unfiltered(self._ask(body, lambda r: read_answer(self._json(r))))

    def stream(self, body: Body) -> Iterator[Answer]:
        """The answer so far, as it grows."""
        answer = Answer()
        with closing(self._ask(body | {"stream": True}, lambda r: r)) as response, self._reading():
            for chunk in completion_chunks(response):
                yield (answer := answer + read_answer(chunk, streamed=True))
        self._unfiltered(answer)

    def _unfiltered(self, answer: Answer) -> Answer:
        """A filter that sends words of its own, as our proxy does, has answered."""
        if answer.filtered and not answer.text.strip():
            raise PromptRefused(
                f"The content filter at {self.shown} withheld the reply; reword the conversation, "
                "or change the filter's settings there."
            )
        return answer

    def _ask(self, body: Body, read: Callable[[httpx.Response], T]) -> T:
        while True:
            names = (STAND_INS[key] if key in self._unsupported else key for key in body)
            pairs = zip(names, body.values(), strict=True)
            sent = {name: value for name, value in pairs if name and value is not None}
            try:
                return self._send("chat/completions", {"model": self.model, **sent}, read)
            except _Unsupported as refusal:
                (name,) = refusal.args
                if name not in self._unsupported and not STAND_INS[name]:
                    logger.info("The model at %s takes no %s, so none is sent.", self.shown, name)
                self._unsupported.add(name)

    def _send(self, path: str, body: Body | None, read: Callable[[httpx.Response], T]) -> T:
        failure, wait = BackboneError(), 0.0
        for attempt in range(self.settings.retries + 1):
            time.sleep(min(wait, LONGEST_WAIT))
            wait = 0.5 * 2**attempt
            try:
                response = self._connection.send("POST" if body else "GET", path, body)
                if response.is_success:
                    return read(response)
            except Reported as error:
                failure = self._reported(error)
            except httpx.TimeoutException:
                seconds, flag = self.settings.timeout, self._flags.timeout
                failure = self._failure(f"no answer in {seconds:g} s, which {flag} sets")
            except httpx.HTTPError as error:
                failure = self._failure(first_line(error))
            else:
                failure = self._refusal(response, body or {})
                if response.status_code not in WORTH_RETRYING:
                    break
                if (retry_after := response.headers.get("retry-after", "")).isdecimal():
                    wait = float(retry_after)
        raise failure

    def _refusal(self, response: httpx.Response, body: Body) -> BackboneError:
        problem = f"HTTP {response.status_code}: {self._quoted(response.text)}"
        if response.status_code not in ABOUT_THE_PROMPT:
            return self._failure(problem)
        for name in STAND_INS if _UNSUPPORTED.search(response.text) else ():
            if name in body and re.search(rf"\b{name}\b", response.text):
                raise _Unsupported(name)
        return PromptRefused(
            f"The endpoint {self.shown} refused the request ({problem}); check the conversation "
            f"and {self._flags.model}."
        )

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise self._failure("its answer is not JSON") from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Reported as error:
            raise self._reported(error) from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise self._failure("its answer is not a chat completion") from None
        except httpx.HTTPError as error:
            raise BackboneError(
                f"The answer from {self.shown} broke off ({first_line(error)}); try again."
            ) from None

    def _reported(self, error: Reported) -> PromptRefused:
        return PromptRefused(
            f"The endpoint {self.shown} reported an error ({self._quoted(str(error))}); see to "
            "that, or try again."
        )

    def _failure(self, problem: str) -> BackboneError:
        return BackboneError(
            f"The endpoint {self.shown} failed ({problem}); check that it is running, its URL, "
            f"{self._flags.model}, and the key in {self.settings.api_key_env}."
        )

    def _quoted(self, said: str) -> str:
        return " ".join(self._connection.without_key(said).split())[:200]
