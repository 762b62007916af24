"""What a pod needs for `spec.capture`. Only the server's container gets any of it."""

from modelet.errors import InvalidSpec
from modelet.spec import pod_api
from modelet.spec.capture import IN_CLUSTER
from modelet.spec.resource import Spec
from modelet.spec.uri import ClaimUri, LocalPath
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.access import Access

_VOLUME = "modelet-capture"


def with_capture(pod: Manifest, spec: Spec) -> Manifest:
    """`pod` is a pod's spec, whose first container is the server."""
    if not spec.capture:
        return pod
    access = Access()
    match place := spec.capture.destination:
        case LocalPath():
            raise InvalidSpec(f"spec.capture.uri: {IN_CLUSTER}.")
        case ClaimUri():
            pod = _with_claim(pod, spec, place, access)
    server, *others = pod["containers"]
    return pod | {"containers": [access.grant(server), *others]}


def _with_claim(pod: Manifest, spec: Spec, place: ClaimUri, access: Access) -> Manifest:
    """A pod that has one claim as two volumes does not start, so ours may be a model's too, or
    one of the user's."""
    name = _VOLUME
    for each in pod["volumes"]:
        claim = each.get("persistentVolumeClaim")
        if isinstance(claim, dict) and claim.get("claimName") == place.name:
            if claim.get("readOnly") and each in spec.pod.volumes:
                raise InvalidSpec(
                    f"spec.pod.volumes has the capture's claim {place.name!r} as read-only. Put "
                    "readOnly on your mounts of it instead."
                )
            name = each.get("name", name)
    volume = {"name": name, "persistentVolumeClaim": {"claimName": place.name}}
    mount = {"name": name, "mountPath": str(pod_api.CAPTURE_FOLDER)}
    sources = (model.source for model in spec.all_models)
    if any(isinstance(each, ClaimUri) and each.name == place.name for each in sources):
        # So that the models stay read-only.
        mount |= {"mountPath": str(pod_api.CAPTURE_FOLDER / place.path), "subPath": place.path}
    access.add("volumeMounts", mount)
    # A new volume is root's, unless the pod asks for a group.
    group = {"fsGroup": pod_api.IMAGE_GROUP, "fsGroupChangePolicy": "OnRootMismatch"}
    return pod | {
        "volumes": [*(each for each in pod["volumes"] if each.get("name") != name), volume],
        "securityContext": group | pod["securityContext"],
    }
