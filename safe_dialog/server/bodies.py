"""Read requests' bodies within bounds of time and memory."""

import asyncio

from starlette.requests import Request

from safe_dialog.server.responses import HttpError
from safe_dialog.server.settings import ServerSettings

SECONDS_FOR_A_BODY = 30
SMALL_BYTES = 65_536
# Every other request waits while a body is parsed, which takes time for each value in it.
MOST_SEPARATORS = 500_000


class Bodies:
    def __init__(self, settings: ServerSettings) -> None:
        self._largest, self._room = settings.max_body, settings.max_body * settings.max_queue
        self._arriving = 0

    async def read(self, request: Request) -> bytes:
        parts, size, separators = [], 0, 0
        declared = request.headers.get("content-length", "")
        self._require_size(int(declared) if declared.isdecimal() else 0)
        try:
            async with asyncio.timeout(SECONDS_FOR_A_BODY):
                async for part in request.stream():
                    parts.append(part)
                    size += len(part)
                    self._arriving += len(part)
                    separators += sum(map(part.count, b",[{"))
                    self._require_size(size, separators)
                    if size > SMALL_BYTES and self._arriving > self._room:
                        raise busy("Too many large requests are arriving")
        except TimeoutError:
            raise HttpError(408, f"The body didn't arrive in {SECONDS_FOR_A_BODY} s.") from None
        finally:
            self._arriving -= size
        return b"".join(parts)

    def _require_size(self, size: int, separators: int = 0) -> None:
        if size > self._largest:
            raise HttpError(
                413, f"The body is over {self._largest:,} bytes, which --max-body sets."
            )
        if separators > MOST_SEPARATORS:
            raise HttpError(
                413, f"The body has over {MOST_SEPARATORS:,} commas and brackets; send less."
            )


def busy(why: str) -> HttpError:
    advice = "try again, or raise --max-queue."
    return HttpError(429, f"{why}; {advice}", "queue_full", {"retry-after": "1"})
