"""Stores a service, and never over a change that the plan has not seen."""

import json

from modelet.cli.deploy.changes import patch_for
from modelet.cli.deploy.kubectl import SERVICES, DeployFailed, Kubectl, KubectlFailed, Manifest
from modelet.cli.deploy.plan import Service

# Under this name, a later server-side apply takes our fields over.
_AS_APPLY = "--field-manager=kubectl-client-side-apply"
_ATTEMPTS = 5


def rehearse(kubectl: Kubectl, service: Service) -> Manifest:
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
        f"Someone else changed {service.name} meanwhile, so it was left as it is. Deploy again."
    )


def _basis(live: Manifest) -> object:
    """An autoscaler may change the count at any time."""
    return live and (live["metadata"]["uid"], live["spec"] | {"replicas": None})


def _send(kubectl: Kubectl, service: Service, live: Manifest, *dry_run: str) -> Manifest:
    if not service.is_bare:
        return kubectl.send("apply", service.resource, *dry_run)
    if not live:
        return kubectl.send("create", service.resource, "--save-config", _AS_APPLY, *dry_run)
    # Applying the whole resource would claim the settings that others made.
    patch = patch_for(live, service.live["spec"], service.resource["spec"])
    if not dry_run:
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
    flags = ("--type=merge", "--patch-file=/dev/stdin", "--output=json", _AS_APPLY, *dry_run)
    stored = kubectl.run("patch", SERVICES, service.name, *flags, stdin=json.dumps(patch))
    return dict(json.loads(stored))
