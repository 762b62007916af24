"""A service's load over a few seconds, from two readings of each pod's totals. Pure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from modelet.spec.pod_api import Load
from modelet_operator.pods.state import ReadyPod

# A pod that is read for the first time so soon has totals that say what it is doing now.
_YOUNG_SECONDS = 10


# A reading or two may go missing. Totals lose nothing by that.
LONGEST_GAP_SECONDS = 10


class Sample(NamedTuple):
    start: float
    end: float
    concurrency: float
    """The mean number of requests in all pods together."""
    cpu: float
    """What they used together. One pod that uses all it requests makes 1."""
    is_complete: bool
    """Otherwise the figures are only those of the pods that could be read."""


def sample_of(
    pods: Sequence[ReadyPod],
    before: Mapping[str, Load],
    after: Mapping[str, Load],
    *,
    start: float,
    end: float,
    canary_pods: Sequence[ReadyPod] = (),
) -> Sample:
    """The readings are by the pod's name. A canary's requests are in the stable pods' too."""
    rates = [
        (0 if pod in canary_pods else rate[0], rate[1] / pod.cpu_request)
        for pod in (*pods, *canary_pods)
        if pod.name in after and (rate := _rates(before.get(pod.name), after[pod.name]))
    ]
    return Sample(
        start,
        end,
        concurrency=sum(requests for requests, _ in rates),
        cpu=sum(cpu for _, cpu in rates),
        is_complete=bool(pods) and len(rates) == len(pods) + len(canary_pods),
    )


def _rates(before: Load | None, after: Load) -> tuple[float, float] | None:
    if before and before.seconds < after.seconds and before.cpu_seconds <= after.cpu_seconds:
        seconds = after.seconds - before.seconds
        requests = max(0, after.request_seconds - before.request_seconds)
        return requests / seconds, (after.cpu_seconds - before.cpu_seconds) / seconds
    if after.seconds < _YOUNG_SECONDS:
        # Over less than a second, answering the first probe would look like a busy CPU.
        seconds = max(1, after.seconds)
        return after.request_seconds / seconds, after.cpu_seconds / seconds
    return None
