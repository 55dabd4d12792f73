"""Calls to the server that is being guarded, with its failures kept as what they are."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import httpx

from safe_dialog.backbones.connection import completion_chunks
from safe_dialog.backbones.protocol import BackboneSettings
from safe_dialog.server.access import KEY_HEADERS
from safe_dialog.server.completions import Chunks, Dialect, Object
from safe_dialog.server.messages import text_of
from safe_dialog.server.responses import HttpError
from safe_dialog.server.watched import WatchedConnection

PASSED_ON = ("openai-organization", "openai-project", "openai-beta")
PASSED_BACK = ("retry-after", "x-request-id")
# What a forwarded request or answer loses: the headers of one connection, keys and cookies.
_NOT_FORWARDED = (
    *("host", "connection", "keep-alive", "te", "trailer", "transfer-encoding"),
    *("upgrade", "expect"),
    *("content-length", "content-encoding", "accept-encoding", "date", "server", "origin"),
    *("cookie", "set-cookie", "proxy-authorization", "access-control-allow-origin"),
)


class UpstreamError(HttpError):
    """The upstream's own error, passed on whole."""

    def __init__(self, status: int, body: Object, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, f"The upstream answered {status}.", None, headers)
        self.body = body

    def openai(self) -> Object:
        # Not every server puts its error where OpenAI's clients look.
        return super().openai() | self.body


class Upstream:
    def __init__(self, url: str, settings: BackboneSettings, own_key: str) -> None:
        self.connection = WatchedConnection(url, settings, "--upstream")
        self.timeout = settings.timeout
        # A client's key goes on only if it isn't this server's, and the server has none to use.
        self._passed_on = PASSED_ON + ("authorization",) * (not own_key and not self.connection.key)

    def get(self, path: str, headers: Mapping[str, str]) -> Object:
        with self._failures():
            return dict(self._send("GET", path, None, headers).json())

    def complete(self, dialect: Dialect, body: Object, headers: Mapping[str, str]) -> Object:
        """`body` and the answer are in chat's format, whichever the upstream is asked in."""
        body = {k: v for k, v in body.items() if k not in ("stream", "stream_options")}
        with self._failures():
            response = self._send("POST", dialect.path, dialect.for_upstream(body), headers)
            answer = dialect.as_chat(self._checked(response.json()))
            if not [text_of(choice["message"]) for choice in answer["choices"]]:
                raise ValueError("no choices")
            return answer

    def stream(self, dialect: Dialect, body: Object, headers: Mapping[str, str]) -> Chunks:
        with self._failures():
            response = self._send("POST", dialect.path, dialect.for_upstream(body), headers)

        def chunks() -> Chunks:
            with closing(response), self._failures():
                yield {}
                for chunk in map(self._checked, dialect.as_chunks(completion_chunks(response))):
                    chunk["choices"] = chunk.get("choices") or []
                    for choice in chunk["choices"]:
                        choice["index"] = int(choice.get("index") or 0)
                        choice["delta"] = choice.get("delta") or {}
                        text_of(choice["delta"])
                    yield chunk

        started = chunks()
        next(started)  # From here on, closing it closes the connection.
        return started

    def forwarded(
        self, path: str, body: Object, headers: Mapping[str, str]
    ) -> tuple[Generator[bytes, None, None], int, dict[str, str]]:
        """The upstream's own bytes as they come, its status and its headers."""
        keys = () if "authorization" in self._passed_on else KEY_HEADERS
        with self._failures():
            passed = _forwardable(headers, "content-type", *keys)
            response = self.connection.send("POST", path, body, passed)

        def pieces() -> Generator[bytes, None, None]:
            with closing(response), self._failures():
                yield b""
                if response.is_success:
                    yield from response.iter_bytes()
                else:
                    yield self.connection.without_key(response.text).encode()

        started = pieces()
        next(started)
        return started, response.status_code, _forwardable(response.headers)

    def _send(
        self, method: str, path: str, body: Object | None, headers: Mapping[str, str]
    ) -> httpx.Response:
        passed = {k: headers[k] for k in self._passed_on if headers.get(k, "\0").isprintable()}
        response = self.connection.send(method, path, body, passed)
        if response.is_success:
            return response
        status = response.status_code if response.is_error else 502
        kept = {name: response.headers[name] for name in PASSED_BACK if name in response.headers}
        said = httpx.Response(status, text=self.connection.without_key(response.text))
        try:
            raise UpstreamError(status, {**said.json()}, kept)
        except (ValueError, TypeError):
            text = " ".join(said.text.split())[:300]
            message = f"The upstream answered {response.status_code}: {text}"
            raise HttpError(status, message, "upstream_error", kept) from None

    def _checked(self, answer: Any) -> Object:
        if error := answer.get("error"):
            said = error.get("message") if isinstance(error, dict) else error
            message = f"The upstream failed: {self.connection.without_key(str(said))[:300]}"
            raise HttpError(502, message, "upstream_error")
        return dict(answer)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException:
            message = f"The upstream was silent for {self.timeout:g} s, which --timeout sets."
            raise HttpError(504, message, "upstream_timeout") from None
        except httpx.HTTPError as error:
            # Its text may quote a header, and so a key.
            message = f"The upstream can't be reached, or broke off ({type(error).__name__})."
            raise HttpError(502, message, "upstream_error") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            message = "The upstream's answer is not the JSON of OpenAI's API; check --upstream."
            raise HttpError(502, message, "upstream_error") from None


def _forwardable(headers: Mapping[str, str], *but: str) -> dict[str, str]:
    plain = {k: v for k, v in headers.items() if v.isascii() and v.isprintable()}
    return {k: v for k, v in plain.items() if k not in (*_NOT_FORWARDED, *but)}
