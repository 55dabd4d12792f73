"""The page at `/`, and its routes: bare and guarded replies side by side, and pasted text."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from safe_dialog.mitigation.guard import Guard
from safe_dialog.server import page_files, pasted
from safe_dialog.server.completions import ChatRequest, Chatter, Object
from safe_dialog.server.local_chat import LocalChat
from safe_dialog.server.responses import Json

OWN_FILES_ONLY = {"content-security-policy": "default-src 'self'; img-src data:"}


class Pasted(BaseModel):
    text: str


def router(chatter: Chatter, guard: Guard) -> APIRouter:
    routes = page_files.router("safe_dialog.server", OWN_FILES_ONLY)
    without = chatter.bare.without if isinstance(chatter, LocalChat) else []

    @routes.post("/v1/compare", response_model=Object)
    def compare(asked: ChatRequest, request: Request) -> Json:
        """The bare reply and the rejected candidates are in this answer, so it can be offensive."""
        text, guarded = chatter.compare(asked, request.headers)
        (verdict,) = guard.check_replies(asked.conversation().unanswered(), [text])
        bare = {"text": text, "verdict": verdict.to_dict(), "without": without}
        return Json({"bare": bare, "guarded": guarded.to_dict()})

    @routes.post("/v1/read", response_model=Object)
    def read(asked: Pasted) -> Json:
        """Text in any format that `safe-dialog score` reads, as conversations for `/v1/check`."""
        return Json(pasted.read(asked.text))

    return routes
