"""The timings, and how the operator conducts itself among all those services."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.errors import VoidRun
from benchmarks.scale import meters
from benchmarks.scale.meters import Stopwatch, Timing
from benchmarks.scale.site import NAMESPACE, Site, a_service, children_of
from modelet_operator.kube.kinds import CHILD_KINDS, DEPLOYMENT
from tests.support.operator import pod_states
from tests.support.operator.api import path_of
from tests.support.tools import tool
from tests.support.waiting import eventually

_PATIENCE_SECONDS = 1800
_EDITS = 10
_PLURALS = {kind.name: kind.plural for kind in CHILD_KINDS}


@dataclass(frozen=True)
class Creation:
    children: Timing
    # The operator's, until then.
    cpu_seconds: float
    # Until every service also had a status.
    reported_seconds: float


@dataclass
class Conduct:
    peak_mib: float = 0
    writes_on_restart: int = 0
    writes_at_rest: int = 0
    # In seconds.
    starts: list[float] = field(default_factory=list)
    edits_at_rest: list[float] = field(default_factory=list)
    edits_in_resync: list[float] = field(default_factory=list)
    edits_after_restart: list[float] = field(default_factory=list)
    noise: float = 0


def time_kubectl(site: Site) -> Timing:
    """No operator runs."""
    file = site.file_of([child for service in site.services for child in children_of(service)])
    watch = Stopwatch()
    _apply(site, file)
    timing = watch.read()
    _require_children(site)
    _say(f"kubectl applied the children of {len(site.services)} in {timing.seconds:.1f} s")
    return timing


def time_operator(site: Site) -> Creation:
    """The clock also runs while kubectl applies the InferenceServices themselves."""
    site.operator.start()
    kinds = Counter(_PLURALS[child["kind"]] for child in children_of(site.services[0]))
    totals = {kind: site.count(kind) + each * len(site.services) for kind, each in kinds.items()}
    file, pid = site.file_of(site.services), site.operator.process.pid

    cpu_before, watch = meters.cpu_seconds(pid), Stopwatch()
    _apply(site, file)
    for plural, total in totals.items():
        while site.count(plural) < total:
            if watch.read().seconds > _PATIENCE_SECONDS:
                raise VoidRun(f"The operator has not made all {plural}.")
            time.sleep(0.05)
    children, cpu = watch.read(), meters.cpu_seconds(pid) - cpu_before
    _say(f"The operator made the children of {len(site.services)} in {children.seconds:.1f} s")

    eventually(lambda: not site.operator.metric("services", ready="Unknown"), _PATIENCE_SECONDS, 1)
    creation = Creation(children, cpu, watch.read().seconds)
    _require_children(site)
    return creation


def try_operator(site: Site, *, repeats: int) -> Conduct:
    """Follows `time_operator`. Restarts and resyncs are each done `repeats` times."""
    conduct, operator, count = Conduct(), site.operator, len(site.services)
    numbers = itertools.count(0, count // (2 * _EDITS + repeats))
    _make_all_ready(site)
    watch = Stopwatch()

    def restart(*flags: str) -> None:
        conduct.peak_mib = max(conduct.peak_mib, meters.peak_mib(operator.process.pid))
        operator.stop()
        began = time.perf_counter()
        operator.launch(*flags)
        eventually(lambda: operator.get("/readyz").is_success, _PATIENCE_SECONDS, 0.02)
        conduct.starts.append(time.perf_counter() - began)

    def wait_for_passes(passes: int) -> None:
        eventually(lambda: operator.reconciles() >= passes * count, _PATIENCE_SECONDS, 0.5)

    before = meters.writes(site.api)
    restart("--resync-seconds=0.1")  # It then resyncs without a pause.
    wait_for_passes(1)
    conduct.writes_on_restart = meters.writes(site.api) - before
    wait_for_passes(1 + repeats)
    conduct.writes_at_rest = meters.writes(site.api) - before - conduct.writes_on_restart
    conduct.edits_in_resync = [_time_edit(site, next(numbers)) for _ in range(_EDITS)]
    if meters.writes(site.api) <= before + conduct.writes_on_restart + conduct.writes_at_rest:
        raise VoidRun("The count of writes did not notice the edits.")

    for _ in range(repeats):
        restart()
        conduct.edits_after_restart.append(_time_edit(site, next(numbers)))
    wait_for_passes(1)
    conduct.edits_at_rest = [_time_edit(site, next(numbers)) for _ in range(_EDITS)]
    conduct.peak_mib = max(conduct.peak_mib, meters.peak_mib(operator.process.pid))
    conduct.noise = watch.read().noise
    return conduct


def _apply(site: Site, file: Path) -> None:
    command = (tool("kubectl"), "apply", "--server-side", "--filename", file)
    site.plane.run(*command, timeout=_PATIENCE_SECONDS)


def _time_edit(site: Site, number: int) -> float:
    """From sending a new model's URI to finding the new revision's Deployment."""
    service = a_service(number, version=2)
    (deployment,) = (each for each in children_of(service) if each["kind"] == DEPLOYMENT.name)
    began = time.perf_counter()
    path = path_of("inferenceservices", NAMESPACE, service["metadata"]["name"])
    site.api.patch(path, {"spec": service["spec"]})
    made = path_of("deployments", NAMESPACE, deployment["metadata"]["name"])
    eventually(lambda: site.api.get(made), _PATIENCE_SECONDS, 0.02)
    return time.perf_counter() - began


def _make_all_ready(site: Site) -> None:
    """Plays the kubelet, and returns when all has come to rest."""
    count = len(site.services)
    eventually(lambda: site.count("pods") == count, _PATIENCE_SECONDS, 1)
    eventually(
        lambda: all("nodeName" in pod["spec"] for pod in site.every("pods")), _PATIENCE_SECONDS, 2
    )
    for pod in site.every("pods"):
        path = path_of("pods", NAMESPACE, pod["metadata"]["name"]) + "/status"
        site.api.patch(path, {"status": pod_states.ready()}, style="strategic-merge")
    eventually(
        lambda: site.operator.metric("services", ready="True") == count, _PATIENCE_SECONDS, 1
    )
    # The controllers' own Events trail behind.
    counts = [meters.writes(site.api)]
    while counts[-3:] != [counts[-1]] * 3:
        if len(counts) > 120:
            raise VoidRun("Two minutes after all services were ready, writes still went on.")
        time.sleep(1)
        counts.append(meters.writes(site.api))
    _say(f"All {count} are ready")


def _require_children(site: Site) -> None:
    rendered = [child for service in site.services for child in children_of(service)]
    for kind, plural in _PLURALS.items():
        wanted = {child["metadata"]["name"] for child in rendered if child["kind"] == kind}
        if wanted and (
            missing := wanted - {each["metadata"]["name"] for each in site.every(plural)}
        ):
            raise VoidRun(f"{len(missing)} {plural} are missing, such as {min(missing)}.")


def _say(progress: str) -> None:
    print(f"{time.strftime('%X')} {progress}.", flush=True)
