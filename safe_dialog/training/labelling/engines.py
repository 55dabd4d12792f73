"""Where shards are labelled: in this process, or on Ray Data."""

import pickle
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from safe_dialog.errors import SafeDialogError
from safe_dialog.training.labelling.cluster import ray_cluster, set_environment
from safe_dialog.training.labelling.jobs import Job
from safe_dialog.training.labelling.labeller import Labelled, Labeller

Shards = Iterator[tuple[int, list[Job]]]
Results = Iterator[tuple[int, Labelled]]
Engine = Callable[[Labeller, Shards, Callable[[int], object]], Results]
# The driver holds this many shards for each of the cluster's cores, and no more.
SHARDS_A_CORE = 8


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
