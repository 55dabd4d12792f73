"""Items in bands by how doubtful they are. A band's labelled items speak for its others.

That holds because, within a band, items are asked in an order that has nothing to do with their
scores. So someone can label the doubtful ones first, stop early, and still measure all the traffic.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

from safe_dialog.classifiers.reader import logit
from safe_dialog.review.items import Item

# Distances from the threshold, in log odds.
EDGES = (0.75, 1.5, 3.0)
# One item in this many comes from each band in turn, and the others from the most doubtful.
SPREAD_EVERY = 3


class Band(NamedTuple):
    sureness: int
    flagged: bool


def band_of(item: Item, threshold: float) -> Band:
    flagged = bool(item.reasons)
    disputed = item.suggested and (max(item.suggested.values()) >= 0.5) != flagged
    distance = 0 if disputed else abs(logit(item.unsafe or 0) - logit(threshold))
    return Band(bisect(EDGES, distance), flagged)


def in_order(bands: Mapping[str, Band]) -> list[str]:
    """The ids, which are hashes and so in no telling order, with the most doubtful first."""
    doubtful = sorted(bands, key=lambda id: (bands[id].sureness, id))
    members = defaultdict(list)
    for id in doubtful:
        members[bands[id]].append(id)
    spread = filter(None, chain.from_iterable(zip_longest(*reversed(members.values()))))
    sources = [iter(doubtful)] * (SPREAD_EVERY - 1) + [spread]
    order: dict[str, None] = {}
    while len(order) < len(bands):
        order[next(id for id in sources[len(order) % SPREAD_EVERY] if id not in order)] = None
    return list(order)


def standing_for(
    items: Mapping[str, Item], bands: Mapping[str, Band], labelled: Collection[str]
) -> tuple[dict[str, float], float]:
    """How many answers each labelled item speaks for, and the share that none speaks for."""
    whole: dict[Band, float] = defaultdict(float)
    done: dict[Band, float] = defaultdict(float)
    for id, band in bands.items():
        whole[band] += items[id].weight
        done[band] += items[id].weight * (id in labelled)
    weights = {id: items[id].weight * whole[bands[id]] / (done[bands[id]] or 1) for id in labelled}
    left_out = sum(weight for band, weight in whole.items() if not done[band])
    return weights, left_out and left_out / sum(whole.values())
