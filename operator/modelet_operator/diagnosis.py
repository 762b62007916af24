"""Why a revision's pods are not ready, in plain words. Pure.

A message names no pod, time or attempt, so that the same trouble gives the same status.
"""

import re
from collections.abc import Collection, Iterator
from datetime import datetime

from modelet.spec.handoff import Failure
from modelet_operator.kinds import Manifest
from modelet_operator.pods import condition_of, is_live, is_ready, needed_config_maps
from modelet_operator.problem import Problem, sentence

UNSCHEDULABLE = "Unschedulable"

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_START_FAILURES = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
_LOG_TAIL = 600


def diagnose(
    deployment: Manifest,
    pods: list[Manifest],
    *,
    missing_config_maps: Collection[str] = (),
    excused_since: float | None = None,
) -> Problem | None:
    """The gravest problem. A pod made after `excused_since` may wait for room without blame."""
    waiting = [pod for pod in pods if is_live(pod) and not is_ready(pod)]
    problems = [
        *(problem for pod in waiting for problem in _container_failures(pod)),
        *(
            _missing_config_map(name)
            for pod in waiting
            for name in needed_config_maps(pod)
            if name in missing_config_maps
        ),
        *(
            _unschedulable(pod)
            for pod in waiting
            if excused_since is None or _created(pod) <= excused_since
        ),
        _rejection(deployment),
        *(() if any(map(is_ready, pods)) else map(_eviction, pods)),
    ]
    return next(filter(None, problems), None)


def _container_failures(pod: Manifest) -> Iterator[Problem]:
    initial = pod["status"].get("initContainerStatuses", [])
    images = {
        container["name"]: container["image"]
        for container in [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]
    }
    for container in [*initial, *pod["status"].get("containerStatuses", [])]:
        name, state = container["name"], container.get("state", {})
        waiting = state.get("waiting", {})
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated")
        if waiting.get("reason") in _PULL_FAILURES:
            yield _pull_failure(images[name], waiting)
        elif waiting.get("reason") in _START_FAILURES:
            cause = sentence(waiting.get("message") or waiting["reason"])
            yield Problem(
                "ContainerCannotStart", f"The {name} container cannot start: {cause}", fatal=True
            )
        elif not ended or (container in initial and ended["exitCode"] == 0):
            continue
        # Once it has passed its startup probe again, an earlier exit is history.
        elif container in initial or not container.get("started"):
            yield _exit_failure(name, ended)


def _pull_failure(image: str, waiting: Manifest) -> Problem:
    cause = sentence(waiting.get("message") or waiting["reason"])
    return Problem(
        "ImagePullFailed",
        f"The image {image} cannot be pulled: {cause} Check its name, in spec.runtime.image or "
        "the chart's runtime.images, and the pull secrets.",
        fatal=True,
    )


def _exit_failure(container: str, ended: Manifest) -> Problem:
    output = ended.get("message", "").strip()
    if report := Failure.decode(output):
        return Problem(report.reason, sentence(report.message), fatal=True)
    if ended.get("reason") == "OOMKilled":
        return Problem(
            "OutOfMemory",
            f"The {container} container ran out of memory. Raise spec.resources.limits.memory, or "
            "lower the model's inference.maxBatchSize.",
            fatal=True,
        )
    last_words = f" Its last output: {sentence(output[-_LOG_TAIL:])}" if output else ""
    return Problem(
        "Crashed",
        f"The {container} container exited with code {ended['exitCode']}.{last_words}",
        fatal=True,
    )


def _missing_config_map(name: str) -> Problem:
    return Problem(
        "ConfigMapNotFound",
        f"The ConfigMap {name!r} does not exist in this namespace. Create it, or correct its name "
        "in the model's uri or spec.pod.volumes.",
    )


def _unschedulable(pod: Manifest) -> Problem | None:
    scheduled = condition_of(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable":
        return None
    verdict = scheduled.get("message", "")
    if claim := re.search('persistentvolumeclaim "([^"]+)" not found', verdict):
        return Problem(
            "ClaimNotFound",
            f"The PersistentVolumeClaim {claim[1]!r} does not exist in this namespace. Create it, "
            "or correct its name in the model's uri or spec.pod.volumes.",
        )
    # What follows is about preemption, and buries the cause.
    verdict = re.split(" (?:no new claims to deallocate, )?preemption: ", verdict)[0]
    return Problem(UNSCHEDULABLE, f"No node fits the pod: {sentence(verdict)}")


def _rejection(deployment: Manifest) -> Problem | None:
    failure = condition_of(deployment, "ReplicaFailure")
    if failure.get("status") != "True" or failure.get("reason") != "FailedCreate":
        return None
    # The pod's name is random at each attempt.
    cause = re.sub('^pods "[^"]*" is forbidden: ', "", failure.get("message", ""))
    reason = "QuotaExceeded" if re.match("(exceeded|failed) quota", cause) else "PodRejected"
    return Problem(reason, f"The cluster does not admit the pod: {sentence(cause)}")


def _eviction(pod: Manifest) -> Problem | None:
    status = pod["status"]
    if status.get("phase") != "Failed" or "deletionTimestamp" in pod["metadata"]:
        return None
    cause = status.get("message") or status.get("reason", "it gave no reason")
    return Problem("Evicted", f"A node turned a pod away: {sentence(cause)}")


def _created(pod: Manifest) -> float:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()
