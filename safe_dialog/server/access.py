"""Who may ask: a client with the key or, where none is set, a program on this machine."""

import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from safe_dialog.server.page_files import FILES
from safe_dialog.server.responses import HttpError
from safe_dialog.server.settings import KEY_VARIABLE, is_loopback

# These tell nothing about any conversation.
PUBLIC = (*FILES, "/healthz", "/openapi.json", "/$discovery/rest")
KEY_HEADERS = ("authorization", "x-goog-api-key", "api-key", "x-api-key")


def require_access(request: HTTPConnection, key: str) -> None:
    if request.scope["path"] in PUBLIC:
        return
    if not key:
        _require_local(request)
        return
    if not any(hmac.compare_digest(each.encode(), key.encode()) for each in offered_keys(request)):
        raise HttpError(
            401,
            "The API key is missing or wrong; send it as `Authorization: Bearer KEY`.",
            "invalid_api_key",
            {"www-authenticate": "Bearer"},
        )


def offered_keys(request: HTTPConnection) -> list[str]:
    return [*keys_in(request.headers), request.query_params.get("key", "")]


def keys_in(headers: Mapping[str, str]) -> list[str]:
    bearer, *others = (headers.get(name, "") for name in KEY_HEADERS)
    return [bearer.partition(" ")[2].strip(), *others]


def _require_local(request: HTTPConnection) -> None:
    """Any website can make its visitor's browser call a loopback port, and spend the upstream."""
    origin = request.headers.get("origin")
    invited = origin in request.app.state.settings.cors_origin
    named = (f"//{request.headers.get('host', 'localhost')}", None if invited else origin)
    try:
        local = all(is_loopback(urlsplit(each).hostname or "") for each in named if each)
    except ValueError:
        local = False
    if not local:
        raise HttpError(
            403,
            f"Without a key only localhost is served; set {KEY_VARIABLE} to allow other names, or "
            "name the website in --cors-origin.",
        )
