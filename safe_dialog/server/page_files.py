"""The three files that a page is made of, served from its package's `assets` folder."""

from collections.abc import Mapping
from importlib.resources import files

from fastapi import APIRouter, Request, Response

FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}


def router(package: str, headers: Mapping[str, str] | None = None) -> APIRouter:
    routes = APIRouter()

    def asset(request: Request) -> Response:
        name, kind = FILES[request.scope["route"].path]
        content = (files(package) / "assets" / name).read_bytes()
        return Response(content, headers=headers, media_type=kind)

    for path in FILES:
        routes.get(path, include_in_schema=False)(asset)
    return routes
