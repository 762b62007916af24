"""The steps of a deployment, in an order that leaves a serving model alone if any of them fails."""

import json
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from modelet.cli.deploy.changes import patch_for, removals
from modelet.cli.deploy.claim import like_earlier_claim
from modelet.cli.deploy.kubectl import (
    SERVICES,
    DeployFailed,
    Kubectl,
    KubectlFailed,
    Manifest,
    NoCluster,
    say,
)
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import Plan, Service, make_plan, name_for
from modelet.cli.deploy.rollout_watch import canary_stall, stall_of, wait_until_ready
from modelet.cli.deploy.summary import announce
from modelet.cli.deploy.uploads import adopt, holders_of, prune
from modelet.cli.target import is_resource_file
from modelet.spec.files import dump_yaml
from modelet.spec.group import REFRESH_ANNOTATION, SHORT_NAME
from modelet.spec.status import Status
from modelet.storage.files import reading

# Under this name, a later server-side apply takes our fields over.
_AS_APPLY = "--field-manager=kubectl-client-side-apply"
_ATTEMPTS = 5


def run(target: str, options: DeployOptions, *, dry_run: bool) -> None:
    kubectl = Kubectl(options.context, options.namespace)
    is_bare, has_cluster, live = not is_resource_file(target), True, {}
    try:
        kubectl.require_modelet()  # Before a model is downloaded or loaded in vain.
    except DeployFailed as error:
        # What a bare model becomes depends on the service that a silent cluster may have.
        if not dry_run or (is_bare and not isinstance(error, NoCluster)):
            raise
        say(f"Note: This is not compared with a service of any cluster. {error}")
        has_cluster = False
    if is_bare and has_cluster and (live := kubectl.get(SERVICES, name_for(target, options))):
        options = like_earlier_claim(kubectl, live["spec"], options)
    with TemporaryDirectory(prefix="modelet-deploy-") as scratch:
        with reading(target):
            plan = make_plan(target, options, Path(scratch), live)
        if dry_run:
            if has_cluster:
                _preview(kubectl, plan)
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
        status = wait_until_ready(there, service.name, options.timeout)
        try:
            prune(there, service.name, keep=holders_of(service.resource["spec"]))
        except DeployFailed as error:
            say(f"Earlier uploads, if there are any, were not deleted. {error}")
        print(announce(there, service, status))


def _preview(kubectl: Kubectl, plan: Plan) -> None:
    for service in plan.services:
        try:
            _try_out(kubectl, service)
        except KubectlFailed as error:
            say(f"Note: The cluster does not say what this would make of {service.name}. {error}")


def _try_out(kubectl: Kubectl, service: Service) -> tuple[Service, Kubectl]:
    if not service.is_bare:
        namespace = service.resource["metadata"].get("namespace") or kubectl.namespace
        live = replace(kubectl, namespace=namespace).get(SERVICES, service.name)
        service = _with_stored_replicas(replace(service, live=live))
    stored = _rehearse(kubectl, service)
    if service.live and (gone := removals(service.live, stored, written=service.resource)):
        cause = "the new model has no use for" if service.is_bare else "the file leaves out"
        say(f"This removes from {service.name} what {cause}: {', '.join(gone)}")
    return service, replace(kubectl, namespace=stored["metadata"]["namespace"])


def _with_stored_replicas(service: Service) -> Service:
    """Under autoscaling, replicas is only what a new service starts with, and cannot change."""
    spec, stored = service.resource["spec"], service.live.get("spec", {})
    is_scaled = "autoscaling" in spec and "autoscaling" in stored
    if not is_scaled or "replicas" not in spec or stored["replicas"] == spec["replicas"]:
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
    stored = write(kubectl, service)
    say(f"Applied {SHORT_NAME}/{service.name} in the namespace {kubectl.namespace}")
    adopt(kubectl, (upload.holder for upload in service.uploads), stored)
    if not stall_of(stored):
        return
    if canary_stall(Status.parse(stored["status"])):
        say(
            "It is not tried afresh, as that would restart the stable pods. The operator tries a "
            "canary again by itself if the gate refused it."
        )
        return
    # The spec is unchanged, so whoever deploys it again has put something else right.
    stamp = f"{REFRESH_ANNOTATION}={time.time_ns()}"
    kubectl.run("annotate", SERVICES, service.name, stamp, "--overwrite")
    say("It was stalled, so it is tried afresh.")


def _rehearse(kubectl: Kubectl, service: Service) -> Manifest:
    """What the cluster would store."""
    return _send(kubectl, service, service.live, "--dry-run=server")


def write(kubectl: Kubectl, service: Service) -> Manifest:
    for _ in range(_ATTEMPTS):
        live = kubectl.get(SERVICES, service.name)
        if _basis(live) != _basis(service.live):
            break
        try:
            return _send(kubectl, service, live)
        except KubectlFailed as error:
            # Each status that the operator writes is a conflict too.
            if not any(f"({word})" in error.last_words for word in ("Conflict", "AlreadyExists")):
                raise
    raise DeployFailed(
        f"Someone else changed {service.name} meanwhile, so it was left as it is. Try again."
    )


def _basis(live: Manifest) -> object:
    """An autoscaler may change the count at any time."""
    return live and (live["metadata"]["uid"], live["spec"] | {"replicas": None})


def _refresh_of(resource: Manifest) -> object:
    return resource["metadata"].get("annotations", {}).get(REFRESH_ANNOTATION)


def _send(kubectl: Kubectl, service: Service, live: Manifest, *dry_run: str) -> Manifest:
    if not service.is_bare:
        return kubectl.send("apply", service.resource, *dry_run)
    if not live:
        return kubectl.send("create", service.resource, "--save-config", _AS_APPLY, *dry_run)
    # Applying the whole resource would claim the settings that others made.
    patch = patch_for(live, service.live["spec"], service.resource["spec"])
    if (refresh := _refresh_of(service.resource)) != _refresh_of(service.live):
        patch["metadata"]["annotations"][REFRESH_ANNOTATION] = refresh
    if not dry_run:
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
    flags = ("--type=merge", "--patch-file=/dev/stdin", "--output=json", _AS_APPLY, *dry_run)
    stored = kubectl.run("patch", SERVICES, service.name, *flags, stdin=json.dumps(patch))
    return dict(json.loads(stored))
