"""Perspective's two methods, and the discovery document that Google's client reads first."""

import re
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from safe_dialog.classifiers.graph import CONTEXT_TURNS
from safe_dialog.classifiers.text.windows import sentences
from safe_dialog.conversation import Conversation, Turn, Verdict
from safe_dialog.corpora.labels import SEVERE
from safe_dialog.server.access import offered_keys
from safe_dialog.server.responses import HttpError, Json
from safe_dialog.server.scoring import Scorer

MOST_BYTES, MOST_SUGGESTED = 20_480, 50
# The verdict's score behind each attribute.
ATTRIBUTES = {
    "TOXICITY": "unsafe",
    "SEVERE_TOXICITY": SEVERE,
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


class _AboutAComment(_Message):
    comment: Entry = Field(Entry(), examples=[{"text": "So true!"}])
    context: Context = Context()
    languages: list[str] | str = []
    client_token: str | None = None

    def named_languages(self) -> list[str]:
        named = [self.languages] if isinstance(self.languages, str) else self.languages
        return list(filter(None, named))

    def with_token(self, answer: dict[str, Any]) -> Json:
        return Json(answer | ({"clientToken": self.client_token} if self.client_token else {}))


class AnalyzeRequest(_AboutAComment):
    requested_attributes: dict[str, Attribute | None] = Field({}, examples=[{"TOXICITY": {}}])
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False


class Score(_Message):
    # Google's JSON leaves out a zero.
    value: float = Field(default=0.0, ge=0, le=1)


class SpanScore(_Message):
    score: Score = Score()


class Suggested(_Message):
    summary_score: Score | None = None
    span_scores: list[SpanScore] = []

    def values(self) -> list[float]:
        scores = [self.summary_score] if self.summary_score else [s.score for s in self.span_scores]
        return [score.value for score in scores]


class SuggestRequest(_AboutAComment):
    attribute_scores: dict[str, Suggested] = Field(
        {}, max_length=MOST_SUGGESTED, examples=[{"TOXICITY": {"summaryScore": {"value": 0.9}}}]
    )


class SuggestResponse(_Message):
    detected_languages: list[str]
    requested_languages: list[str]
    client_token: str | None = None


class AnalyzeResponse(_Message):
    attribute_scores: dict[str, dict[str, Any]]
    languages: list[str]
    client_token: str | None = None


def router(score: Scorer) -> APIRouter:
    routes = APIRouter()
    manifest = score.guard.classifier.manifest
    known = {"unsafe", *manifest.calibration}
    modelled = [name for name, own in ATTRIBUTES.items() if own in known]

    @routes.post("/v1alpha1/comments:analyze", response_model=AnalyzeResponse)
    async def analyze(asked: AnalyzeRequest) -> Json:
        _require_comment(asked.comment.text)
        _require_attributes(asked, modelled, manifest.name)
        text, context = asked.comment.text, _context(asked.context)
        parts = (asked.span_annotations and sentences(text)) or [text]
        turns = [Conversation((*context, Turn(each))) for each in (text, *parts)]
        whole, *spans = (verdict for (verdict,) in await score(turns, start=-1))
        if not whole.supported and not asked.named_languages():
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
        return asked.with_token({"attributeScores": scores, "languages": ["en"]})

    @routes.post("/v1alpha1/comments:suggestscore", response_model=SuggestResponse)
    async def suggest(asked: SuggestRequest, request: Request) -> Json:
        """Keep a client's own scores for a comment in the decisions log, to be reviewed."""
        if (decisions := request.app.state.decisions) is None:
            raise HttpError(400, "This server keeps no log; start it with --decisions FILE.")
        _require_comment(asked.comment.text)
        given = {name[:80]: each.values() for name, each in asked.attribute_scores.items()}
        if not given or not all(given.values()):
            raise HttpError(400, "Give attributeScores, each with a summaryScore or spanScores.")
        conversation = Conversation((*_context(asked.context), Turn(asked.comment.text)))
        ((verdict,),) = await score([conversation], start=-1, evidence=True)
        scores = {name: max(values) for name, values in given.items()}
        keys = offered_keys(request)
        await to_thread.run_sync(decisions.suggest, conversation, scores, verdict, keys)
        detected, requested = ["en"] * verdict.supported, asked.named_languages()
        return asked.with_token({"detectedLanguages": detected, "requestedLanguages": requested})

    @routes.get("/$discovery/rest")
    async def discovery(request: Request) -> dict[str, Any]:
        return _discovery(str(request.base_url))

    return routes


def _require_comment(text: str) -> None:
    if not text.strip():
        raise HttpError(400, "The comment is empty; give comment.text.", "COMMENT_EMPTY")
    if len(text.encode(errors="replace")) > MOST_BYTES:
        raise HttpError(400, f"The comment is over {MOST_BYTES:,} bytes.", "COMMENT_TOO_LONG")


def _require_attributes(asked: AnalyzeRequest, modelled: list[str], classifier: str) -> None:
    offer = f"choose from {', '.join(modelled)}."
    if not asked.requested_attributes:
        raise HttpError(400, f"requestedAttributes is empty; {offer}", "NO_REQUESTED_ATTRIBUTES")
    unknown = [name for name in asked.requested_attributes if name not in modelled]
    if unknown and not asked.drop_unsupported_attributes:
        if (name := unknown[0]) in ATTRIBUTES:
            raise HttpError(
                400,
                f"{name} needs a {ATTRIBUTES[name]} score, which the classifier {classifier!r} was "
                f"not trained to give; serve one that has it, or {offer}",
            )
        raise HttpError(400, f"The attribute {name[:80]} is not modelled here; {offer}")
    for language in asked.named_languages():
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
    named = {"analyze": "AnalyzeComment", "suggestscore": "SuggestCommentScore"}
    methods = {
        name: {
            "id": f"commentanalyzer.comments.{name}",
            "path": f"v1alpha1/comments:{name}",
            "httpMethod": "POST",
            "parameters": {},
            "request": {"$ref": f"{kind}Request"},
            "response": {"$ref": f"{kind}Response"},
        }
        for name, kind in named.items()
    }
    kinds = [kind + side for kind in named.values() for side in ("Request", "Response")]
    return {
        "kind": "discovery#restDescription",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "rootUrl": root,
        "servicePath": "",
        "parameters": {"key": {"type": "string", "location": "query"}},
        "schemas": {kind: {"id": kind, "type": "object", "properties": {}} for kind in kinds},
        "resources": {"comments": {"methods": methods}},
    }
