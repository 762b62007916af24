"""The steps of a deployment, in an order that leaves a serving model alone if any of them fails."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from modelet.cli.deploying.announcing import announce
from modelet.cli.deploying.kubectl import SERVICES, Kubectl, KubectlFailed, say
from modelet.cli.deploying.planning import Service, make_plan
from modelet.cli.deploying.uploads import adopt, prune
from modelet.cli.deploying.waiting import stall_of, wait_until_ready
from modelet.cli.deploying.wishes import Wishes
from modelet.spec.files import dump_yaml
from modelet.spec.group import REFRESH_ANNOTATION, SHORT_NAME
from modelet.spec.status import Status
from modelet.storage.files import reading


def run(target: str, wishes: Wishes, *, dry_run: bool) -> None:
    kubectl = Kubectl(wishes.context, wishes.namespace)
    if not dry_run:
        kubectl.require_modelet()  # Before a model is downloaded or loaded in vain.
    with TemporaryDirectory(prefix="modelet-deploy-") as scratch:
        with reading(target):
            plan = make_plan(target, wishes, Path(scratch))
        if dry_run:
            print(dump_yaml(service.resource for service in plan.services), end="")
            return
        for other in plan.others:
            stored = kubectl.send("apply", other)
            say(f"Applied {stored['kind'].lower()}/{stored['metadata']['name']}")
        # All are judged before the first upload, and each gets the namespace that it lands in.
        placed = [_try_out(kubectl, each) for each in plan.services]
        for service, there in placed:
            _apply(there, service)
    for service, there in placed:
        status = wait_until_ready(there, service.name, wishes.timeout)
        try:
            prune(there, service.name, keep=service.uploads)
        except KubectlFailed as error:
            say(f"Earlier uploads, if there are any, were not deleted. {error}")
        print(announce(there, service, status))


def _try_out(kubectl: Kubectl, service: Service) -> tuple[Service, Kubectl]:
    service = _with_stored_replicas(kubectl, service)
    stored = kubectl.send("apply", service.resource, "--dry-run=server")
    return service, replace(kubectl, namespace=stored["metadata"]["namespace"])


def _with_stored_replicas(kubectl: Kubectl, service: Service) -> Service:
    """Under autoscaling, replicas is only what a new service starts with, and cannot change."""
    spec = service.resource["spec"]
    if "autoscaling" not in spec or "replicas" not in spec:
        return service
    namespace = service.resource["metadata"].get("namespace") or kubectl.namespace
    stored = replace(kubectl, namespace=namespace).get(SERVICES, service.name).get("spec", {})
    if "autoscaling" not in stored or stored["replicas"] == spec["replicas"]:
        return service
    say(
        f"Note: spec.replicas of {service.name} stays {stored['replicas']}, as autoscaling sets "
        "the count. Change minReplicas and maxReplicas, or remove autoscaling."
    )
    kept = spec | {"replicas": stored["replicas"]}
    return replace(service, resource=service.resource | {"spec": kept})


def _apply(kubectl: Kubectl, service: Service) -> None:
    for upload in service.uploads:
        upload.send(kubectl, service.resource)
    stored = kubectl.send("apply", service.resource)
    say(f"Applied {SHORT_NAME}/{service.name} in the namespace {kubectl.namespace}")
    adopt(kubectl, service.uploads, stored)
    if not (stall := stall_of(stored)):
        return
    canary = Status.parse(stored["status"]).condition("CanaryServing")
    if canary and canary.message == stall.message:
        say(
            "It is not tried afresh, as that would restart the stable pods. The operator tries a "
            "refused canary again by itself."
        )
        return
    # The spec is unchanged, so whoever deploys it again has put something else right.
    stamp = f"{REFRESH_ANNOTATION}={time.time_ns()}"
    kubectl.run("annotate", SERVICES, service.name, stamp, "--overwrite")
    say("It was stalled, so it is tried afresh.")
