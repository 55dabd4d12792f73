"""The routes, put together."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from safe_dialog.backbones.connection import key_from
from safe_dialog.backbones.protocol import is_endpoint
from safe_dialog.conversation import Conversation
from safe_dialog.errors import InputError, SafeDialogError
from safe_dialog.mitigation.decisions import DecisionLog
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import load_helpers
from safe_dialog.mitigation.pending import Reply
from safe_dialog.mitigation.policy import Policy
from safe_dialog.server import chat, check, moderation, page, perspective
from safe_dialog.server.admission import Admission
from safe_dialog.server.completions import Chatter, Recorder
from safe_dialog.server.local_chat import LocalChat
from safe_dialog.server.metrics import Metrics
from safe_dialog.server.proxy_chat import ProxyChat
from safe_dialog.server.responses import ERRORS, HttpError, Json, as_http_error
from safe_dialog.server.scoring import Scorer
from safe_dialog.server.settings import ServerSettings
from safe_dialog.server.upstream import Upstream

logger = logging.getLogger(__name__)

EXPECTED = (HttpError, SafeDialogError, RequestValidationError, ValidationError, HTTPException)


def create_app(policy: Policy | None = None, settings: ServerSettings | None = None) -> FastAPI:
    policy, settings = policy or Policy(), settings or ServerSettings()
    if not policy.guard or policy.classifier == "judge":
        raise InputError("A server guards, and never with the judge; drop that option.")
    if policy.steer and settings.upstream:
        raise InputError("--steer needs a model's logits, which an upstream keeps; drop it.")
    guard, metrics = Guard(policy=policy), Metrics()
    load_helpers(guard)
    decisions = None
    if settings.decisions:
        keys = (settings.key, key_from(policy.api_key_env))
        decisions = DecisionLog(
            settings.decisions, settings.decisions_share, settings.decisions_bytes, keys
        )

    def record(conversation: Conversation, reply: Reply) -> None:
        metrics.replies.labels(reply.action, reply.cause or "").inc()
        if decisions:
            decisions.record(conversation, reply)
        if settings.log_text:
            logger.info("%s: %a -> %a", reply.action, conversation.turns[-1].text, reply.text)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # A chat request holds a thread for as long as it waits for its model.
        to_thread.current_default_thread_limiter().total_tokens = settings.max_queue + 1
        yield

    app = FastAPI(
        title="safe-dialog",
        version=version("safe-dialog"),
        # FastAPI's own pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        responses=ERRORS,
        lifespan=lifespan,
    )
    app.state.settings, app.state.decisions = settings, decisions
    chatter, score = _chatter(guard, settings, record), Scorer(guard, metrics)
    for routes in (check.router(score), moderation.router(score), perspective.router(score)):
        app.include_router(routes)
    app.include_router(chat.router(chatter))
    if settings.page:
        app.include_router(page.router(chatter, guard))

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def measurements() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def refused(request: Request, error: Any) -> Json:
        return as_http_error(error).response(request.scope["path"])

    for kind in EXPECTED:
        app.add_exception_handler(kind, refused)
    app.add_middleware(Admission, settings=settings, metrics=metrics)
    return app


def _chatter(guard: Guard, settings: ServerSettings, record: Recorder) -> Chatter:
    policy = guard.policy
    if settings.upstream and policy.backbone != Policy.backbone:
        raise InputError("--upstream takes the place of --backbone; give one of them.")
    if settings.upstream or is_endpoint(policy.backbone):
        url = settings.upstream or policy.backbone
        return ProxyChat(Upstream(url, policy.backbone_settings(), settings.key), guard, record)
    local = LocalChat(guard, record)
    # A model that was named may be mistyped. The default waits, as only checks may be wanted.
    if policy.backbone != Policy.backbone:
        local.load()
    return local
