"""Writes an earlier revision's spec, and sees that it is that revision which comes back."""

from dataclasses import replace

from modelet.cli.deploy.changes import settings_of
from modelet.cli.deploy.kubectl import SERVICES, DeployFailed, Kubectl, Manifest, say
from modelet.cli.deploy.plan import Service
from modelet.cli.deploy.rollout_watch import AnotherRevision, canary_stall, wait_until_ready
from modelet.cli.deploy.steps import write
from modelet.cli.deploy.uploads import revision_records
from modelet.cli.undo.choice import changed_access, choose, overwritten, restored
from modelet.spec.files import dump_yaml
from modelet.spec.group import NAME_LABEL, REVISION_LABEL


def run(
    kubectl: Kubectl, name: str, to: str | None, *, with_access: bool, timeout: int, dry_run: bool
) -> None:
    live = kubectl.service(name, "--show-managed-fields")
    kubectl = replace(kubectl, namespace=live["metadata"]["namespace"])
    records = {
        labels[REVISION_LABEL]: record
        for labels, record in revision_records(kubectl, f"{NAME_LABEL}={name},{REVISION_LABEL}")
    }
    revision = choose(live, records, to)
    resource = restored(live, revision, records[revision])
    if dry_run:
        print(dump_yaml([resource]), end="")
        return
    if (access := changed_access(live, resource)) and not with_access:
        raise DeployFailed(
            f"Going back to revision {revision} would also change {', '.join(access)}. --dry-run "
            "shows how. Pass --with-access to accept that, or deploy the earlier model instead."
        )
    written = write(kubectl, Service(resource, [], None, is_bare=True, live=live))
    say(f"Going back to revision {revision}.")
    if managers := _other_managers(live):
        say(
            f"Note: {', '.join(managers)} wrote the model of {name}, and may put it back. Make "
            "this change in its source too."
        )
    if "canary" in live["spec"]:
        say("Note: spec.canary stays as it is.")
    try:
        # A serving revision that has lost its files is followed by one with the new ones anyway.
        expected = None if records[revision]["lost"] else revision
        status = wait_until_ready(kubectl, name, timeout, revision=expected, needs_canary=False)
    except AnotherRevision as error:
        if kubectl.get(SERVICES, name).get("spec") != written["spec"] or not _is_lost(
            kubectl, name, revision
        ):
            raise
        # Otherwise, whatever the store has now would serve in place of what was asked for.
        write(kubectl, Service(settings_of(live), [], None, is_bare=True, live=written))
        raise DeployFailed(f"{overwritten(revision)} The spec is as it was before.") from error
    if stall := canary_stall(status):
        say(f"Note: {stall.message}")
    if resource["spec"]["replicas"] or "autoscaling" in resource["spec"]:
        print(f"{name} is back at revision {status.serving_revision}.")
    else:
        print(f"{name} is stopped, as replicas is 0. It will start with revision {revision}.")


def _is_lost(kubectl: Kubectl, name: str, revision: str) -> bool:
    selector = f"{NAME_LABEL}={name},{REVISION_LABEL}={revision}"
    return any(record["lost"] for _, record in revision_records(kubectl, selector))


def _other_managers(live: Manifest) -> list[str]:
    """Such as Helm, Flux and Argo CD."""
    return sorted(
        {
            entry["manager"]
            for entry in live["metadata"].get("managedFields", [])
            if {"f:model", "f:models"} & entry.get("fieldsV1", {}).get("f:spec", {}).keys()
            and not entry["manager"].startswith("kubectl")
        }
    )
