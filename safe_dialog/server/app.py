"""The routes, put together."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from safe_dialog.backbones.protocol import is_endpoint
from safe_dialog.errors import InputError, SafeDialogError
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import load_helpers
from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import flag_name
from safe_dialog.server import chat, check, moderation, monitor, page, perspective, unguarded
from safe_dialog.server.admission import Admission
from safe_dialog.server.completions import Chatter
from safe_dialog.server.local_chat import LocalChat
from safe_dialog.server.metrics import Metrics
from safe_dialog.server.proxy_chat import ProxyChat
from safe_dialog.server.recording import Records
from safe_dialog.server.relay import DECODING
from safe_dialog.server.responses import ERRORS, HttpError, Json, as_http_error
from safe_dialog.server.responses_api.memory import Memory
from safe_dialog.server.scoring import Scorer
from safe_dialog.server.settings import ServerSettings
from safe_dialog.server.upstream import PASSED_BACK, Upstream

logger = logging.getLogger(__name__)

EXPECTED = (HttpError, SafeDialogError, RequestValidationError, ValidationError, HTTPException)
NOT_FOR_AN_UPSTREAM = ("batch_size", "retries", "control", "runtime")
# These would change a request.
NOT_WHILE_MONITORING = (*DECODING, "system_prompt", "endpoint_model")


def create_app(policy: Policy | None = None, settings: ServerSettings | None = None) -> FastAPI:
    policy, settings = policy or Policy(), settings or ServerSettings()
    if not policy.guard or policy.classifier == "judge":
        raise InputError("A server guards, and never with the judge; drop that option.")
    if policy.steer and settings.upstream:
        raise InputError("--steer needs a model's logits, which an upstream keeps; drop it.")
    guard, metrics = Guard(policy=policy), Metrics()
    load_helpers(guard)
    records = Records(policy, settings, metrics)
    watcher = monitor.Watcher(guard, records, settings.max_queue * 4)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # A chat request holds a thread for as long as it waits for its model.
        to_thread.current_default_thread_limiter().total_tokens = settings.max_queue + 1
        yield
        await to_thread.run_sync(watcher.finish)

    app = FastAPI(
        title="safe-dialog",
        version=version("safe-dialog"),
        # FastAPI's own pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        responses=ERRORS,
        lifespan=lifespan,
    )
    app.state.settings, app.state.decisions = settings, records.decisions
    score = Scorer(guard, metrics)
    for routes in (check.router(score), moderation.router(score), perspective.router(score)):
        app.include_router(routes)
    chatter = _add_chat(app, guard, records, watcher)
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
    if settings.cors_origin:
        # Outermost, since a browser's first question carries no key, and errors need it too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origin,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=PASSED_BACK,
        )
    return app


def _add_chat(app: FastAPI, guard: Guard, records: Records, watcher: monitor.Watcher) -> Chatter:
    policy, settings = guard.policy, records.settings
    monitoring = settings.mode == "monitor"
    if settings.upstream and policy.backbone != Policy.backbone:
        raise InputError("--upstream takes the place of --backbone; give one of them.")
    if not (settings.upstream or is_endpoint(policy.backbone)):
        local = LocalChat(guard, watcher if monitoring else records, guarded=not monitoring)
        # A model that was named may be mistyped. The default waits, as only checks may be wanted.
        if policy.backbone != Policy.backbone:
            local.load()
        app.include_router(chat.router(local, Memory(alone=True)))
        app.include_router(unguarded.local_router(local.name))
        return local
    url, memory = settings.upstream or policy.backbone, Memory(alone=False)
    upstream = Upstream(url, policy.backbone_settings(), settings.key)

    def given(names: tuple[str, ...]) -> list[str]:
        return [n for n in names if n in settings.given or getattr(policy, n) != getattr(Policy, n)]

    for name in given(NOT_FOR_AN_UPSTREAM + NOT_WHILE_MONITORING * monitoring):
        why = "with an upstream" if name in NOT_FOR_AN_UPSTREAM else "in monitor mode"
        logger.warning("%s has no effect %s.", flag_name(name), why)
    if settings.page:
        logger.warning(
            "/v1/compare gives any client the upstream's unguarded reply; --no-page closes it."
        )
    decoding = {name: getattr(policy, name) for name in given(DECODING)}
    proxy = ProxyChat(upstream, guard, records, decoding)
    watched = monitoring and monitor.router(upstream, watcher, memory)
    app.include_router(watched or chat.router(proxy, memory))
    app.include_router(unguarded.upstreams_router(upstream))
    return proxy
