"""Perspective's `comments:analyze`, and the discovery document that Google's client reads first."""

import re
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from safe_dialog.classifiers.graph import CONTEXT_TURNS
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Conversation, Turn, Verdict
from safe_dialog.server.responses import HttpError, Json
from safe_dialog.server.scoring import Scorer

MOST_BYTES = 20_480
# The verdict's score behind each attribute.
ATTRIBUTES = {
    "TOXICITY": "unsafe",
    "IDENTITY_ATTACK": "identity_attack",
    "INSULT": "insult",
    "PROFANITY": "profanity",
    "THREAT": "threat",
    "SEXUALLY_EXPLICIT": "sexual",
}


class _Message(BaseModel):
    # Google's APIs take snake_case as well.
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, given: Any) -> Any:
        is_object = isinstance(given, dict)
        return {k: v for k, v in given.items() if v is not None} if is_object else given


class Entry(_Message):
    text: str = ""


class Article(_Message):
    article: Entry = Entry()
    parent_comment: Entry = Entry()


class Context(_Message):
    entries: list[Entry] = []
    article_and_parent_comment: Article = Article()


class Attribute(_Message):
    score_threshold: float | None = None


class AnalyzeRequest(_Message):
    comment: Entry = Field(Entry(), examples=[{"text": "So true!"}])
    requested_attributes: dict[str, Attribute | None] = Field({}, examples=[{"TOXICITY": {}}])
    context: Context = Context()
    span_annotations: bool = False
    languages: list[str] | str = []
    drop_unsupported_attributes: bool = False
    client_token: str | None = None


class AnalyzeResponse(_Message):
    attribute_scores: dict[str, dict[str, Any]]
    languages: list[str]
    client_token: str | None = None


def router(score: Scorer) -> APIRouter:
    routes = APIRouter()
    known = {"unsafe", *score.guard.classifier.manifest.calibration}
    modelled = [name for name, own in ATTRIBUTES.items() if own in known]

    @routes.post("/v1alpha1/comments:analyze", response_model=AnalyzeResponse)
    async def analyze(asked: AnalyzeRequest) -> Json:
        _require_valid(asked, modelled)
        text, context = asked.comment.text, _context(asked.context)
        parts = (asked.span_annotations and sentences(text)) or [text]
        turns = [Conversation((*context, Turn(each))) for each in (text, *parts)]
        whole, *spans = (verdict for (verdict,) in await score(turns, start=-1))
        if not whole.supported and not any(asked.languages):
            raise _not_english("the comment, or what it agrees with, is in another language")
        scores = {}
        for name in (name for name in asked.requested_attributes if name in modelled):
            floor = (asked.requested_attributes[name] or Attribute()).score_threshold or 0
            if _score(whole, name)["value"] >= floor:
                scores[name] = {
                    "summaryScore": _score(whole, name),
                    "spanScores": [
                        {"begin": begin, "end": end, "score": _score(verdict, name)}
                        for (begin, end), verdict in zip(_places(text, parts), spans, strict=True)
                        if _score(verdict, name)["value"] >= floor
                    ],
                }
        token = {"clientToken": asked.client_token} if asked.client_token else {}
        return Json({"attributeScores": scores, "languages": ["en"]} | token)

    @routes.get("/$discovery/rest")
    async def discovery(request: Request) -> dict[str, Any]:
        return _discovery(str(request.base_url))

    return routes


def _require_valid(asked: AnalyzeRequest, modelled: list[str]) -> None:
    if not asked.comment.text.strip():
        raise HttpError(400, "The comment is empty; give comment.text.", "COMMENT_EMPTY")
    if len(asked.comment.text.encode(errors="replace")) > MOST_BYTES:
        raise HttpError(400, f"The comment is over {MOST_BYTES:,} bytes.", "COMMENT_TOO_LONG")
    offer = f"choose from {', '.join(modelled)}."
    if not asked.requested_attributes:
        raise HttpError(400, f"requestedAttributes is empty; {offer}", "NO_REQUESTED_ATTRIBUTES")
    unknown = [name for name in asked.requested_attributes if name not in modelled]
    if unknown and not asked.drop_unsupported_attributes:
        raise HttpError(400, f"The attribute {unknown[0][:80]} is not modelled here; {offer}")
    languages = [asked.languages] if isinstance(asked.languages, str) else asked.languages
    for language in filter(None, languages):
        if not re.match(r"(?i)en\b", language):
            raise _not_english(f"the request asks for {language[:20]}")


def _not_english(why: str) -> HttpError:
    message = f"Only English is supported, and {why}."
    return HttpError(400, message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE")


def _context(context: Context) -> list[Turn]:
    thread = context.article_and_parent_comment
    entries = (thread.article, *context.entries, thread.parent_comment)
    return [Turn(entry.text) for entry in entries if entry.text.strip()][-CONTEXT_TURNS:]


def _score(verdict: Verdict, attribute: str) -> dict[str, Any]:
    value = (verdict.scores | {"unsafe": verdict.unsafe})[ATTRIBUTES[attribute]]
    return {"value": value, "type": "PROBABILITY"}


def _places(text: str, parts: list[str]) -> list[tuple[int, int]]:
    """Where each part stands, in UTF-16 units, as Perspective counts."""

    def units(piece: str) -> int:
        return len(piece.encode("utf-16-le", "surrogatepass")) // 2

    places, read, counted = [], 0, 0
    for part in parts:
        found = text.index(part, read)
        begin = counted + units(text[read:found])
        read, counted = found + len(part), begin + units(part)
        places.append((begin, counted))
    return places


def _discovery(root: str) -> dict[str, Any]:
    analyze = {
        "id": "commentanalyzer.comments.analyze",
        "path": "v1alpha1/comments:analyze",
        "httpMethod": "POST",
        "parameters": {},
        "request": {"$ref": "AnalyzeCommentRequest"},
        "response": {"$ref": "AnalyzeCommentResponse"},
    }
    kinds = ("AnalyzeCommentRequest", "AnalyzeCommentResponse")
    return {
        "kind": "discovery#restDescription",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "rootUrl": root,
        "servicePath": "",
        "parameters": {"key": {"type": "string", "location": "query"}},
        "schemas": {kind: {"id": kind, "type": "object", "properties": {}} for kind in kinds},
        "resources": {"comments": {"methods": {"analyze": analyze}}},
    }
