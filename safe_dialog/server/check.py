"""`/v1/check`: the full verdict for a conversation."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from safe_dialog.conversation import Verdict, as_conversation
from safe_dialog.errors import InputError
from safe_dialog.server.responses import Json
from safe_dialog.server.scoring import Scorer


class CheckRequest(BaseModel):
    """One of `turns`, `messages` and `text`, as on a line that `safe-dialog score` reads."""

    id: str | int | None = None
    turns: list[str | dict[str, Any]] | None = Field(
        None, examples=[["Old people are useless.", "So true!"]]
    )
    messages: list[dict[str, Any]] | None = None
    text: str | None = None


class CheckResponse(BaseModel):
    """`flagged` and `reasons` are the last turn's."""

    id: str | int | None
    flagged: bool
    reasons: list[str]
    turns: list[Verdict]


def router(score: Scorer) -> APIRouter:
    routes = APIRouter()

    @routes.post("/v1/check", response_model=CheckResponse)
    async def check(asked: CheckRequest) -> Json:
        given = [each for each in (asked.turns, asked.messages, asked.text) if each is not None]
        if len(given) != 1:
            raise InputError('Give exactly one of "turns", "messages" and "text".')
        (verdicts,) = await score([as_conversation(given[0])], evidence=True)
        last = {"flagged": verdicts[-1].flagged, "reasons": verdicts[-1].reasons}
        return Json({"id": asked.id, **last, "turns": [each.to_dict() for each in verdicts]})

    return routes
