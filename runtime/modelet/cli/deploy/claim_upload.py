"""Copies a model into a claim, through a pod that is made like the service's own."""

from modelet.cli.deploy.kubectl import SERVICES, DeployFailed, Kubectl, Manifest
from modelet.cli.deploy.package import Package
from modelet.cli.deploy.rollout_watch import Wait, require_operator
from modelet.cli.deploy.uploads import upload_metadata
from modelet.spec.group import API_VERSION, GROUP, KIND, NAME_LABEL
from modelet.spec.pod_api import IMAGE_GROUP
from modelet.storage.progress import progress

_CONTAINER = "upload"
_MOUNT = "/upload"
# A pod that a killed command leaves behind ends by itself.
_LIFE_SECONDS = 12 * 3600
_POD_SECTIONS = ("model", "models", "gpu", "runtime", "resources", "pod")
_HOPELESS_WAITS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_OTHER_WAYS = "Pass --storage-class, or --to with a bucket."

# Takes a volume, a name and a digest. The model gets its name only once it has that digest.
RECEIVE = """
set -eu
mkdir "$1/.partial"
cd "$1/.partial"
tar --extract --no-same-owner --touch
if [ -d "$2" ]; then
  sum=$(cd "$2" && find . -type f -printf '%P\\0' | LC_ALL=C sort -z |
    xargs -0 sha256sum --zero -- | tr '\\0' '\\n' | sha256sum)
else
  sum=$(sha256sum <"$2")
fi
if [ "sha256:${sum%% *}" != "$3" ]; then
  echo "The copy differs from the model. It was cut short, or a file changed meanwhile." >&2
  exit 1
fi
chmod -R a+rX "$2"
find "$2" -exec sync {} +
mv "$2" ..
sync ..
"""


def fill(
    kubectl: Kubectl, claim: str, package: Package, resource: Manifest, *, timeout: int
) -> None:
    """The pod has the claim's name."""
    template = _pod_template(kubectl, claim, resource, timeout)
    kubectl.send("create", _build_pod(claim, template, resource))
    _wait_until_running(kubectl, claim, timeout)
    with progress("Uploading the model", package.size) as advance:
        kubectl.feed(
            *("exec", claim, "--stdin", f"--container={_CONTAINER}", "--"),
            *("sh", "-c", RECEIVE, "receive", _MOUNT, package.name, package.digest),
            write=lambda stream: package.write_tar(stream, advance),
        )
    kubectl.delete(f"pod/{claim}")


def _pod_template(kubectl: Kubectl, name: str, resource: Manifest, timeout: int) -> Manifest:
    """Only the operator knows the image, its pull secrets and the nodes that a GPU wanted allows.

    A user may not read its settings, but may read what it makes of a stopped twin of the service.
    """
    spec = {key: value for key, value in resource["spec"].items() if key in _POD_SECTIONS}
    twin = {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": upload_metadata(name, resource),
        "spec": spec | {"replicas": 0},
    }
    try:
        kubectl.send("apply", twin)
        for wait in Wait(timeout):
            if found := kubectl.find("deployments", f"--selector={NAME_LABEL}={name}"):
                template: Manifest = found[0]["spec"]["template"]
                return template
            status = kubectl.get(SERVICES, name).get("status", {})
            require_operator(status, wait)
            for condition in status.get("conditions", []):
                if (condition["type"], condition["status"]) == ("Stalled", "True"):
                    raise DeployFailed(f"{condition['reason']}: {condition['message']}")
        raise DeployFailed("The operator made no Deployment in time. Its log may say why.")
    finally:
        kubectl.delete(SERVICES, name)


def _build_pod(claim: str, template: Manifest, resource: Manifest) -> Manifest:
    """It may run just where the service's pods may, as a new volume is made for its node."""
    spec = template["spec"]
    ours = spec["initContainers"][-1]  # The user's come first.
    inherited = ("image", "imagePullPolicy", "resources", "securityContext")
    container = {
        **{key: ours[key] for key in inherited if key in ours},
        "name": _CONTAINER,
        "command": ["sleep", str(_LIFE_SECONDS)],
        "volumeMounts": [{"name": "model", "mountPath": _MOUNT}],
    }
    metadata = upload_metadata(claim, resource)
    labels = template["metadata"]["labels"]
    metadata["labels"] |= {key: labels[key] for key in labels if not key.startswith(GROUP)}
    own = {
        "initContainers": [],
        "containers": [container],
        "volumes": [{"name": "model", "persistentVolumeClaim": {"claimName": claim}}],
        # A new volume is root's, unless the pod asks for a group.
        "securityContext": {"fsGroup": IMAGE_GROUP, **spec["securityContext"]},
        # Never met, so no Service that selects the user's labels sends it requests.
        "readinessGates": [{"conditionType": f"{GROUP}/never"}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | own}


def _wait_until_running(kubectl: Kubectl, name: str, timeout: int) -> None:
    news = "Waiting for a volume, and for a pod to fill it."
    for wait in Wait(timeout):
        wait.report(news)
        pod, claim = kubectl.get("pod", name), kubectl.get("persistentvolumeclaim", name)
        if not (pod and claim) or pod["status"]["phase"] in ("Failed", "Succeeded"):
            cause = pod.get("status", {}).get("message", "it or its claim was deleted")
            raise DeployFailed(f"The pod that was to fill the claim has ended: {cause}")
        for container in pod["status"].get("containerStatuses", []):
            if container["name"] == _CONTAINER and "running" in container["state"]:
                return
            waiting = container["state"].get("waiting", {})
            if waiting.get("reason") in _HOPELESS_WAITS:
                cause = waiting.get("message", waiting["reason"])
                raise DeployFailed(f"The pod that is to fill the claim has no image: {cause}")
        if claim["status"]["phase"] == "Pending" and (event := _last_event(kubectl, claim)):
            if event["reason"] == "FailedBinding" or _lacks_class(event):
                raise DeployFailed(
                    "The model is too large for a ConfigMap, and the cluster has no volume for "
                    f"it: {event['message']}. {_OTHER_WAYS}"
                )
            if event["type"] == "Warning":
                news = event["message"]
                continue
        if (event := _last_event(kubectl, pod)) and _is_news(event):
            news = event["message"]
    raise DeployFailed(f"The pod that is to fill the claim did not start in {timeout} s. {news}")


def _last_event(kubectl: Kubectl, subject: Manifest) -> Manifest | None:
    selector = f"--field-selector=involvedObject.uid={subject['metadata']['uid']}"
    events = kubectl.find("events", selector)
    return max(events, key=lambda each: int(each["metadata"]["resourceVersion"]), default=None)


def _lacks_class(event: Manifest) -> bool:
    return str(event["message"]).startswith("storageclass.") and "not found" in event["message"]


def _is_news(event: Manifest) -> bool:
    return bool(event["type"] == "Warning" or event["reason"] == "Pulling")
