"""Listen, serve until a signal comes, and finish the requests in flight."""

import logging
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial

import uvicorn

from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.server.app import create_app
from safe_dialog.server.settings import ServerSettings
from safe_dialog.server.workers import supervise

log = logging.getLogger("safe_dialog")


def serve(policy: Policy, settings: ServerSettings) -> None:
    with listener(settings) as bound:
        announce = partial(log.info, "Serving on %s", url_of(settings, bound))
        if settings.workers == 1:
            _work(policy, settings, bound, announce)
        else:
            supervise(settings.workers, partial(_work, policy, settings), bound, announce)


def _work(
    policy: Policy, settings: ServerSettings, bound: socket.socket, ready: Callable[[], None]
) -> None:
    app = create_app(policy, settings)
    # uvicorn raises the signal again once it has stopped, which would read as a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    ready()
    log.handlers = [handler := logging.StreamHandler()]
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.setLevel(logging.DEBUG if settings.log_text else logging.INFO)
    log.propagate = False
    # A short request waits this long, many times over, for a long one that is running Python.
    sys.setswitchinterval(0.0005)
    # Its access log shows the query, where Google's client puts the key.
    config = uvicorn.Config(app, access_log=False, log_level="warning", server_header=False)
    uvicorn.Server(config).run([bound])


def url_of(settings: ServerSettings, bound: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"http://{host}:{bound.getsockname()[1]}"


def listener(settings: ServerSettings) -> socket.socket:
    """Bound first, so that a port in use is reported before a model is loaded."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        bound = socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"Can't listen on {settings.host}:{settings.port} ({error.strerror}); choose another "
            "--port or --host."
        ) from None
    # Connections inherit this. Without it, a small answer waits 40 ms for an acknowledgement.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound
