"""HTTP to an OpenAI-compatible server: its address, its key, and its streamed answers."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from safe_dialog.backbones.protocol import BackboneSettings
from safe_dialog.errors import InputError, first_line


class Connection:
    def __init__(self, url: str, settings: BackboneSettings, option: str = "--backbone") -> None:
        self.key = key_from(settings.api_key_env)
        try:
            given = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"{option} is not a valid URL ({first_line(error)}).") from None
        if not given.host or given.scheme not in ("http", "https"):
            raise InputError(f"{option}'s URL has no host; write it as http://localhost:11434/v1.")
        path = given.path.rstrip("/").removesuffix("/chat/completions")
        base = given.copy_with(path=path or "/v1", query=None)
        self.shown = str(base.copy_with(userinfo=b""))
        self._client = httpx.Client(
            base_url=base,
            params=given.params,
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=settings.timeout,
            limits=httpx.Limits(max_connections=None),
        )

    def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """The answer has been read, unless it is a stream that was asked for: close that."""
        content = None if body is None else json.dumps(body).encode()
        headers = {"content-type": "application/json", **(headers or {})}
        request = self._client.build_request(method, path, content=content, headers=headers)
        request.headers.pop("cookie", None)  # One user's cookies must not go out for another.
        response = self._exchange(request, bool(body and body.get("stream")))
        if not response.is_success:
            response.read()
        return response

    def _exchange(self, request: httpx.Request, stream: bool) -> httpx.Response:
        return self._client.send(request, stream=stream)

    def without_key(self, text: str) -> str:
        """Servers quote a bad key back."""
        return text.replace(self.key, "[key]") if self.key else text


def key_from(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has; set it again.")
    return key


def completion_chunks(response: httpx.Response) -> Iterator[Any]:
    """Each chunk of a streamed completion. Raises ValueError for what isn't JSON."""
    if "text/event-stream" not in response.headers.get("content-type", ""):
        whole = json.loads(response.read())  # Some servers don't stream, whatever is asked.
        for choice in () if whole.get("error") else whole["choices"]:
            choice["delta"] = choice.pop("message", {})
        yield whole | {"object": "chat.completion.chunk"}
        return
    finished = False
    for data in _events(response):
        if data == b"[DONE]":
            return
        chunk = json.loads(data)
        endings = {choice.get("finish_reason") for choice in chunk.get("choices") or ()}
        if "error" in endings and not chunk.get("error"):
            raise httpx.RemoteProtocolError("the stream ended in an error")
        finished = finished or any(endings)
        yield chunk
    if not finished:
        raise httpx.RemoteProtocolError("the stream ended before the reply did")


def _events(response: httpx.Response) -> Iterator[bytes]:
    # httpx's own lines also end at U+2028 and the like, which JSON may hold unescaped.
    unfinished, data = b"", list[bytes]()
    for received in response.iter_bytes():
        *lines, unfinished = (unfinished + received).split(b"\n")
        for line in map(bytes.strip, lines):
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif data and not line:
                yield b"\n".join(data)
                data = []
    if unfinished.strip() == b"data: [DONE]":
        data = [b"[DONE]"]
    if data:
        yield b"\n".join(data)
