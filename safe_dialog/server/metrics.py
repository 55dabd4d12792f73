"""What a server counts, for Prometheus. With several workers, each one reports for them all."""

import os
from collections.abc import Iterable
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# Where workers keep their counts. prometheus_client reads it when it is imported.
FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        if folder := os.environ.get(FOLDER_VARIABLE):
            self.registry = CollectorRegistry()
            MultiProcessCollector(self.registry)
            self.registry.register(_Processes(Path(folder)))
        self.requests = Counter(
            "safe_dialog_requests", "Requests answered.", ("route", "status"), registry=registry
        )
        self.seconds = Histogram(
            "safe_dialog_request_seconds", "Time to answer in full.", ("route",), registry=registry
        )
        self.in_flight = Gauge(
            "safe_dialog_requests_in_flight",
            "Requests waiting or being served.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.replies = Counter(
            "safe_dialog_replies", "Chat replies sent.", ("action", "cause"), registry=registry
        )
        self.monitored = Counter(
            "safe_dialog_monitored",
            "What enforcing would have done.",
            ("action", "cause"),
            registry=registry,
        )
        self.verdicts = Counter(
            "safe_dialog_verdicts", "Texts checked on request.", ("flagged",), registry=registry
        )


class _Processes(Collector):
    """Each living worker's memory and CPU time, under its `pid`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for file in self._folder.glob("gauge_livesum_*.db"):
            pid = file.stem.rpartition("_")[2]
            for own in ProcessCollector(pid=pid.__str__, registry=None).collect():
                family = families.setdefault(
                    own.name, Metric(own.name, own.documentation, own.type)
                )
                family.samples += [each._replace(labels={"pid": pid}) for each in own.samples]
        return families.values()
