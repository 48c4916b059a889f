"""What the dispatcher has done since the portal started, for Prometheus."""

from prometheus_client import Counter, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

MOVES = Counter("roost_attempts_ended", "By what became of the job.", ["result"])
CYCLE = Histogram(
    "roost_dispatch_seconds",
    "One cycle of the dispatcher, its commit included.",
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3),
)
