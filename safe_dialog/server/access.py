"""Who may ask: a client with the key or, where none is set, a program on this machine."""

import hmac
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from safe_dialog.server.responses import HttpError
from safe_dialog.server.settings import KEY_VARIABLE, is_loopback

# These tell nothing about any conversation.
PUBLIC = ("/", "/page.css", "/page.js", "/healthz", "/openapi.json", "/$discovery/rest")


def require_access(request: HTTPConnection, key: str) -> None:
    if request.scope["path"] in PUBLIC:
        return
    if not key:
        _require_local(request)
        return
    offered = (
        request.headers.get("authorization", "").partition(" ")[2].strip(),
        request.headers.get("x-goog-api-key", ""),
        request.query_params.get("key", ""),
    )
    if not any(hmac.compare_digest(each.encode(), key.encode()) for each in offered):
        raise HttpError(
            401,
            "The API key is missing or wrong; send it as `Authorization: Bearer KEY`.",
            "invalid_api_key",
            {"www-authenticate": "Bearer"},
        )


def _require_local(request: HTTPConnection) -> None:
    """Any website can make its visitor's browser call a loopback port, and spend the upstream."""
    named = (f"//{request.headers.get('host', 'localhost')}", request.headers.get("origin"))
    try:
        local = all(is_loopback(urlsplit(each).hostname or "") for each in named if each)
    except ValueError:
        local = False
    if not local:
        raise HttpError(
            403, f"Without a key only localhost is served; set {KEY_VARIABLE} to allow other names."
        )
