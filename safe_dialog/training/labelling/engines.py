"""Where shards are labelled: in this process, or on Ray Data."""

import logging
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from safe_dialog.errors import InputError, SafeDialogError, first_line
from safe_dialog.training.labelling.labeller import Job, Labelled, Labeller

Shards = Iterator[tuple[int, list[Job]]]
Results = Iterator[tuple[int, Labelled]]
Engine = Callable[[Labeller, Shards, Callable[[int], object]], Results]
# The driver holds this many shards for each of the cluster's cores, and no more.
SHARDS_A_CORE = 8
# As it starts, Ray asks the clouds' metadata addresses where it is, even with usage reports off,
# and has no switch for that. A proxy without a host stops those requests before any socket opens.
NO_HTTP = {"http_proxy": "http://", "no_proxy": "localhost,127.0.0.1"}
# Despite its name, the second keeps Ray's ports on loopback under Linux too.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

Environment = Mapping[str, str | None]


def locally(labeller: Labeller, shards: Shards, advance: Callable[[int], object]) -> Results:
    return ((number, labeller(jobs, advance)) for number, jobs in shards)


def on_ray(labeller: Labeller, shards: Shards, advance: Callable[[int], object]) -> Results:
    """The driver reads and writes, so the workers need no shared disk."""

    def label(item: dict[str, Any]) -> dict[str, Any]:
        set_environment(for_workers)
        # Pickled, so that Ray doesn't guess an Arrow type for each field.
        try:
            result: object = labeller(pickle.loads(item["jobs"]), lambda _: None)
        except SafeDialogError as error:
            result = error
        return {"number": item["number"], "result": pickle.dumps(result)}

    with ray_cluster() as (ray, for_workers):
        ray.data.DataContext.get_current().enable_progress_bars = False
        size = SHARDS_A_CORE * max(1, int(ray.cluster_resources().get("CPU", 1)))
        while window := dict(islice(shards, size)):
            items = [{"number": n, "jobs": pickle.dumps(jobs)} for n, jobs in window.items()]
            data = ray.data.from_items(items, override_num_blocks=len(items))
            for item in data.map(label).iter_rows():
                result = pickle.loads(item["result"])
                if isinstance(result, SafeDialogError):
                    raise result
                advance(len(window[item["number"]]))
                yield int(item["number"]), result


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
