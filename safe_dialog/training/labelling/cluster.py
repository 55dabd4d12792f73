"""A Ray cluster to label on: the user's own, or a private one that keeps to this machine."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from safe_dialog.errors import InputError, first_line

# As it starts, Ray asks the clouds' metadata addresses where it is, even with usage reports off,
# and has no switch for that. A proxy without a host stops those requests before any socket opens.
NO_HTTP = {"http_proxy": "http://", "no_proxy": "localhost,127.0.0.1"}
# Despite its name, the second keeps Ray's ports on loopback under Linux too.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

Environment = Mapping[str, str | None]


def set_environment(values: Environment) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def ray_cluster() -> Iterator[tuple[Any, Environment]]:
    """Ray, connected, and the variables that a worker must set before it uses the network."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        set_environment({name: os.environ.get(name, value) for name, value in PRIVATE.items()})
    import ray

    if ray.is_initialized():
        yield ray, {}
        return
    own = {name: os.environ.get(name) for name in NO_HTTP if address == "local"}
    set_environment({name: NO_HTTP[name] for name in own})
    try:
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise InputError(f"Can't reach Ray ({first_line(error)}); check RAY_ADDRESS.") from None
    finally:
        set_environment(own)
    try:
        yield ray, own
    finally:
        ray.shutdown()
