"""What Linux and the API server say of a run. Nothing here takes the operator's word."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.machine import process_tree
from modelet_operator.kube.kinds import CHILD_KINDS
from tests.support.operator.api import Api

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# By resource and subresource. The status of a child is another controller's to write.
_OPERATORS_TO_WRITE = {
    *((kind.plural, "") for kind in CHILD_KINDS),
    ("inferenceservices", "status"),
    ("events", ""),
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    # The share of the machine that went to processes outside this run, or to the hypervisor.
    noise: float


class Stopwatch:
    def __init__(self) -> None:
        self._foreign = _foreign_cpu_seconds()
        self._began = time.perf_counter()

    def read(self) -> Timing:
        seconds = time.perf_counter() - self._began
        foreign = max(0.0, _foreign_cpu_seconds() - self._foreign)
        return Timing(seconds, foreign / seconds / (os.cpu_count() or 1))


def cpu_seconds(pid: int) -> float:
    """With that of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / _TICKS_PER_SECOND


def peak_mib(pid: int) -> float:
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024


def writes(api: Api) -> int:
    """Refused ones, dry runs and those that change nothing count too."""
    lines = re.findall(r"(?m)^apiserver_request_total\{.*\n", api.metrics())
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families("".join(lines))
        for sample in family.samples
        if sample.labels["verb"] not in ("GET", "LIST", "WATCH")
        and (sample.labels["resource"], sample.labels["subresource"]) in _OPERATORS_TO_WRITE
    )


def _foreign_cpu_seconds() -> float:
    user, nice, system, _idle, _waiting, _irq, _soft_irq, steal = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    ours = 0.0
    for pid in process_tree(os.getpid()):
        with suppress(OSError):  # It has ended.
            ours += cpu_seconds(pid)
    return (user + nice + system + steal) / _TICKS_PER_SECOND - ours
