"""Why a revision's pods are not ready, in plain words. Pure.

A message names no pod, time or attempt, so that the same trouble gives the same status.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic_core import from_json

from modelet.errors import PinLost
from modelet.spec.pod_api import Failure
from modelet_operator.kube.kinds import Manifest, condition_of
from modelet_operator.manifests.containers import field_of, is_sidecar
from modelet_operator.pods.state import is_live, is_ready, needed_config_maps
from modelet_operator.problem import EVICTED, Problem, sentence

UNSCHEDULABLE = "Unschedulable"

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_START_FAILURES = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
_MORE_MEMORY = "Raise spec.resources.limits.memory, or lower the model's inference.maxBatchSize."
_LOG_TAIL = 600
# As a Deployment's progress deadline. Pulling the CUDA image can take minutes.
_SETUP_MINUTES = 10
# Between a pod's end and its Deployment noticing.
_NOTICE_SECONDS = 2


@dataclass(frozen=True)
class Diagnosis:
    # The gravest one.
    problem: Problem | None
    # Pods that are not ready yet, and have no problem.
    starting: int
    unpinned: int


def diagnose(
    deployment: Manifest,
    pods: list[Manifest],
    *,
    missing_config_maps: Collection[str] = (),
    excused_since: float | None = None,
    now: float,
) -> Diagnosis:
    """A wait for room that began after `excused_since` is not a problem."""

    def unless_excused(problem: Problem | None, began: str) -> Problem | None:
        if problem and problem.needs_room and excused_since is not None:
            return problem if seconds(began) <= excused_since else None
        return problem

    of_pods = [
        next(_container_failures(pod), None)
        or missing_config_map(pod, missing_config_maps)
        or unless_excused(_unschedulable(pod), pod["metadata"].get("creationTimestamp", ""))
        or _stuck_in_setup(pod, now=now)
        for pod in pods
        if is_live(pod) and not is_ready(pod)
    ]
    failure = condition_of(deployment, "ReplicaFailure")
    problems = [
        *sorted(filter(None, of_pods), key=lambda problem: (not problem.fatal, problem.needs_room)),
        unless_excused(_rejection(failure), failure.get("lastTransitionTime", "")),
        *(() if any(map(is_ready, pods)) else (_eviction(pod, deployment) for pod in pods)),
    ]
    return Diagnosis(
        next(filter(None, problems), None),
        starting=of_pods.count(None),
        unpinned=sum(problem.reason == PinLost.reason for problem in of_pods if problem),
    )


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _container_failures(pod: Manifest) -> Iterator[Problem]:
    initial = pod["status"].get("initContainerStatuses", [])
    specs = {
        container["name"]: container
        for container in [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]
    }
    for container in [*initial, *pod["status"].get("containerStatuses", [])]:
        name, state = container["name"], container.get("state", {})
        waiting, spec = state.get("waiting", {}), specs.get(name, container)
        runs_once = container in initial and not is_sidecar(spec)
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated")
        if waiting.get("reason") in _PULL_FAILURES:
            yield _pull_failure(spec, waiting)
        elif secret := re.search('secret "([^"]+)" not found', waiting.get("message", "")):
            yield _missing_secret(secret[1])
        elif waiting.get("reason") in _START_FAILURES:
            cause = sentence(waiting.get("message") or waiting["reason"])
            yield Problem(
                "ContainerCannotStart", f"The {name} container cannot start: {cause}", fatal=True
            )
        elif not ended or (runs_once and ended["exitCode"] == 0):
            continue
        # Once it has passed its startup probe again, an earlier exit is history.
        elif runs_once or not container.get("started"):
            yield _exit_failure(spec, ended, waits=waiting.get("reason") == "CrashLoopBackOff")


def _pull_failure(container: Manifest, waiting: Manifest) -> Problem:
    cause = sentence(waiting.get("message") or waiting["reason"])
    field = field_of(container) or "spec.runtime.image or the chart's runtime.images"
    return Problem(
        "ImagePullFailed",
        f"The image {container['image']} cannot be pulled: {cause} Check its name, in {field}, "
        "and the pull secrets.",
        fatal=True,
    )


def _missing_secret(name: str) -> Problem:
    """Not fatal: the kubelet goes on trying, and starts the pod once the Secret is there."""
    return Problem(
        "SecretNotFound",
        f"The Secret {name!r} does not exist in this namespace. Create it, or correct its name in "
        "spec.storage.secretName or spec.pod.",
    )


def _exit_failure(spec: Manifest, ended: Manifest, *, waits: bool) -> Problem:
    container, field = spec["name"], field_of(spec)
    output = ended.get("message", "").strip()
    if report := _failure_in(output):
        return Problem(report.reason, sentence(report.message), fatal=True)
    if ended.get("reason") == "OOMKilled":
        remedy = f"Raise {field}.resources.limits.memory." if field else _MORE_MEMORY
        return Problem(
            "OutOfMemory",
            f"The {container} container ran out of memory. {remedy}",
            fatal=True,
            restarts=not waits,
        )
    detail = (
        f"Its last output: {sentence(output[-_LOG_TAIL:])}"
        if output
        else f"Read its log with `kubectl logs --previous -c {container}`."
    )
    return Problem(
        "Crashed",
        f"The {container} container exited with code {ended['exitCode']}. {detail}",
        fatal=True,
        restarts=not waits,
    )


def _failure_in(output: str) -> Failure | None:
    """Its reason comes first, and so is there even if the kubelet has cut off the end."""
    if Failure.is_cut_off(output):
        with suppress(ValueError):
            output = json.dumps(from_json(output, allow_partial="trailing-strings"))
    return Failure.decode(output)


def missing_config_map(pod: Manifest, missing: Collection[str]) -> Problem | None:
    """Also for a pod's template."""
    names = (name for name in needed_config_maps(pod) if name in missing)
    return next(map(_missing_config_map, names), None)


def _missing_config_map(name: str) -> Problem:
    return Problem(
        "ConfigMapNotFound",
        f"The ConfigMap {name!r} does not exist in this namespace. Create it, or correct its name "
        "in the model's uri, spec.storage.caBundle or spec.pod.volumes.",
    )


def _unschedulable(pod: Manifest) -> Problem | None:
    scheduled = condition_of(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable":
        return None
    cause = scheduled.get("message", "")
    if claim := re.search('persistentvolumeclaim "([^"]+)" not found', cause):
        return Problem(
            "ClaimNotFound",
            f"The PersistentVolumeClaim {claim[1]!r} does not exist in this namespace. Create it, "
            "or correct its name in the model's uri or spec.pod.volumes.",
        )
    # What follows is about preemption, and buries the cause.
    cause = re.split(" (?:no new claims to deallocate, )?preemption: ", cause)[0]
    return Problem(UNSCHEDULABLE, f"No node fits the pod: {sentence(cause)}", needs_room=True)


def _stuck_in_setup(pod: Manifest, *, now: float) -> Problem | None:
    """The kubelet tells of a volume or a sandbox that it cannot set up only in events."""
    scheduled = condition_of(pod, "PodScheduled")
    states = (entry.get("state", {}) for entry in pod["status"].get("initContainerStatuses", []))
    since = scheduled.get("lastTransitionTime") if scheduled.get("status") == "True" else None
    if (
        not since
        or any("running" in state or "terminated" in state for state in states)
        or now < seconds(since) + _SETUP_MINUTES * 60
    ):
        return None
    return Problem(
        "PodNotStarting",
        f"A pod has had a node for {_SETUP_MINUTES} minutes, and no container has started. "
        "`kubectl describe pod` has the cause, such as a missing Secret in spec.pod.volumes.",
    )


def _rejection(failure: Manifest) -> Problem | None:
    if failure.get("status") != "True" or failure.get("reason") != "FailedCreate":
        return None
    # The pod's name is random at each attempt.
    cause = re.sub('^pods "[^"]*" is forbidden: ', "", failure.get("message", ""))
    return Problem(
        "QuotaExceeded" if re.match("(exceeded|failed) quota", cause) else "PodRejected",
        f"The cluster does not admit the pod: {sentence(cause)}{_room_remedy(cause)}",
        needs_room=cause.startswith("exceeded quota"),
    )


def _room_remedy(cause: str) -> str:
    """For the refusal of a quota or a LimitRange, if it is about what spec.resources sets."""
    if not re.search(
        r"\b(cpu|memory|ephemeral-storage)\b(=| for:|;|,| usage per| max limit|$)", cause
    ):
        return ""
    if cause.startswith("exceeded quota"):
        return " Ask for less in spec.resources, run fewer replicas, or have the quota raised."
    return " Set that in spec.resources, or for a container of your own in spec.pod."


def _eviction(pod: Manifest, deployment: Manifest) -> Problem | None:
    status = pod["status"]
    if status.get("phase") != "Failed" or "deletionTimestamp" in pod["metadata"]:
        return None
    if _is_history(pod, deployment):
        return None
    cause = status.get("message") or status.get("reason", "it gave no reason")
    return Problem(EVICTED, f"A node turned a pod away: {sentence(cause)}")


def _is_history(pod: Manifest, deployment: Manifest) -> bool:
    """A failed pod lingers. It explains nothing once its revision has recovered or been stopped."""
    available = condition_of(deployment, "Available")
    if available.get("status") != "False":
        return bool(available)
    changes = (entry.get("lastTransitionTime") for entry in pod["status"].get("conditions", []))
    ended = max(map(seconds, [pod["metadata"]["creationTimestamp"], *filter(None, changes)]))
    return ended + _NOTICE_SECONDS < seconds(available["lastTransitionTime"])
