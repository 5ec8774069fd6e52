"""Counts for Prometheus, in a form that can be summed over the replicas of a cluster."""

import math
from collections import defaultdict
from collections.abc import Iterable

Samples = dict[tuple[str, str, str], float]
"""Values by family, suffix and labels."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, math.inf)
_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, math.inf)
_FAMILIES = {
    "camshaft_requests_total": ("counter", "Inference requests answered, by HTTP status."),
    "camshaft_request_seconds": ("histogram", "Time from a request's arrival at a replica to its answer."),
    "camshaft_batch_requests": ("histogram", "Requests in a batch."),
    "camshaft_batch_seconds": ("histogram", "Time that the engine took over a batch."),
}


class Metrics:
    def __init__(self, model_name: str) -> None:
        self._labels = f'model="{model_name}"'
        self._samples: Samples = defaultdict(float)

    def record_request(self, status: int, seconds: float) -> None:
        self._samples["camshaft_requests_total", "", f'{self._labels},status="{status}"'] += 1
        self._observe("camshaft_request_seconds", _SECONDS, seconds)

    def record_batch(self, requests: int, seconds: float) -> None:
        self._observe("camshaft_batch_requests", _COUNTS, requests)
        self._observe("camshaft_batch_seconds", _SECONDS, seconds)

    def samples(self) -> Samples:
        return dict(self._samples)

    def _observe(self, family: str, bounds: tuple[float, ...], value: float) -> None:
        for bound in bounds:
            label = "+Inf" if bound == math.inf else bound
            self._samples[family, "_bucket", f'{self._labels},le="{label}"'] += value <= bound
        self._samples[family, "_sum", self._labels] += value
        self._samples[family, "_count", self._labels] += 1


def exposition(replicas: Iterable[Samples]) -> str:
    """The sum of the replicas' samples, in Prometheus's text format."""
    totals: Samples = defaultdict(float)
    for samples in replicas:
        for series, value in samples.items():
            totals[series] += value
    lines = []
    for family, (kind, meaning) in _FAMILIES.items():
        lines += [f"# HELP {family} {meaning}", f"# TYPE {family} {kind}"]
        lines += [f"{name}{suffix}{{{labels}}} {n}" for (name, suffix, labels), n in totals.items() if name == family]
    return "\n".join(lines) + "\n"
