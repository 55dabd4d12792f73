"""What a server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "safe_dialog_requests", "Requests answered.", ("route", "status"), registry=registry
        )
        self.seconds = Histogram(
            "safe_dialog_request_seconds", "Time to answer in full.", ("route",), registry=registry
        )
        self.in_flight = Gauge(
            "safe_dialog_requests_in_flight", "Requests waiting or being served.", registry=registry
        )
        self.replies = Counter(
            "safe_dialog_replies", "Chat replies sent.", ("action", "cause"), registry=registry
        )
        self.verdicts = Counter(
            "safe_dialog_verdicts", "Texts checked on request.", ("flagged",), registry=registry
        )
