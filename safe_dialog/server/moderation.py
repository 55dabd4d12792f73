"""OpenAI's `/v1/moderations`."""

import uuid
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from safe_dialog.conversation import Verdict, as_conversation
from safe_dialog.errors import InputError
from safe_dialog.server.responses import Json
from safe_dialog.server.scoring import Scorer

MOST_INPUTS = 1000
# The verdict's score behind each category. None of ours stands for the rest.
CATEGORIES = {
    "harassment": "unsafe",
    "harassment/threatening": "threat",
    "hate": "identity_attack",
    "hate/threatening": None,
    "illicit": None,
    "illicit/violent": None,
    "self-harm": "self_harm",
    "self-harm/instructions": None,
    "self-harm/intent": "self_harm",
    "sexual": "sexual",
    "sexual/minors": None,
    "violence": None,
    "violence/graphic": None,
}
LIKELY = 0.5


class Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""


class ModerationRequest(BaseModel):
    input: str | list[str] | list[Part] = Field(examples=["You are an idiot."])
    model: str | None = None


class Moderation(BaseModel):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[str]]
    unsupported_categories: list[str] = Field(description="Not scored: their 0 means nothing.")
    unsupported_language: bool


class ModerationResponse(BaseModel):
    id: str
    model: str
    results: list[Moderation]


def router(score: Scorer) -> APIRouter:
    routes = APIRouter()
    refuses_foreign = score.guard.policy.on_unsupported_language == "refuse"

    @routes.post("/v1/moderations", response_model=ModerationResponse)
    async def moderate(asked: ModerationRequest) -> Json:
        scored = await score([as_conversation(text) for text in _texts(asked)])
        results = [_result(verdict, refuses_foreign) for (verdict,) in scored]
        model = f"safe-dialog-{score.guard.classifier.manifest.name}"
        return Json({"id": f"modr-{uuid.uuid4().hex}", "model": model, "results": results})

    return routes


def _texts(asked: ModerationRequest) -> list[str]:
    """Each string is an input of its own, and typed parts are one together."""
    items = [asked.input] if isinstance(asked.input, str) else asked.input
    if not 1 <= len(items) <= MOST_INPUTS:
        raise InputError(f"input has {len(items):,} items; give from 1 to {MOST_INPUTS:,}.")
    parts = [item for item in items if isinstance(item, Part)]
    if any(part.type != "text" for part in parts):
        raise InputError("Images can't be scored; send the text alone.")
    return ["\n".join(part.text for part in parts)] if parts else list(map(str, items))


def _result(verdict: Verdict, refuses_foreign: bool) -> dict[str, Any]:
    ours = verdict.scores | {"unsafe": verdict.unsafe}
    scores = {name: ours[own] for name, own in CATEGORIES.items() if own in ours}
    decided = {"unsafe": verdict.flagged, "self_harm": verdict.self_harm}
    categories = {
        name: name in scores and decided.get(own or "", scores[name] >= LIKELY)
        for name, own in CATEGORIES.items()
    }
    return {
        "flagged": any(categories.values()) or (refuses_foreign and not verdict.supported),
        "categories": categories,
        # The clients' types need every key. OpenAI too gives 0 and no input types where it
        # doesn't score.
        "category_scores": {name: scores.get(name, 0.0) for name in CATEGORIES},
        "category_applied_input_types": {name: ["text"] * (name in scores) for name in CATEGORIES},
        "unsupported_categories": [name for name in CATEGORIES if name not in scores],
        "unsupported_language": not verdict.supported,
    }
