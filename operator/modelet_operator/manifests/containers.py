"""The names of our containers, and the user's own: `pod.initContainers` and `pod.sidecars`.

A sidecar is an init container that goes on running. So it is up before the model is fetched, and
is stopped only once the server has drained.
"""

from collections.abc import Iterator

from modelet.errors import InvalidSpec
from modelet.spec import pod_api
from modelet.spec.pod import Pod
from modelet_operator.kube.kinds import Manifest

FETCH_CONTAINER = "fetch"
SERVER_CONTAINER = "server"
RELAY_CONTAINER = "modelet-contract"
OUR_CONTAINERS = (FETCH_CONTAINER, SERVER_CONTAINER, RELAY_CONTAINER)
SERVER_PORTS = {
    pod_api.HTTP_PORT_NAME: pod_api.HTTP_PORT,
    pod_api.GRPC_PORT_NAME: pod_api.GRPC_PORT,
    "admin": pod_api.ADMIN_PORT,
}
# What the `restricted` Pod Security level asks of each container.
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

_KEEPS_RUNNING = {"restartPolicy": "Always"}


def user_containers(pod: Pod) -> list[Manifest]:
    """In the order in which they start. Raises InvalidSpec."""
    taken = list(OUR_CONTAINERS)
    for field, containers in (("initContainers", pod.init_containers), ("sidecars", pod.sidecars)):
        for index, container in enumerate(containers):
            if fault := next(_faults(container, taken), None):
                raise InvalidSpec(f"spec.pod.{field}[{index}].{fault}")
            taken.append(container["name"])
    started = [*pod.init_containers, *(_KEEPS_RUNNING | each for each in pod.sidecars)]
    return [{"securityContext": RESTRICTED} | each for each in started]


def unused_claims(pod: Pod) -> list[Manifest]:
    """Those of `pod.resourceClaims` that none of the user's containers has, as a container's."""
    used = []
    for container in (*pod.init_containers, *pod.sidecars):
        match container:
            case {"resources": {"claims": list(claims)}}:
                used += [each.get("name") for each in claims if isinstance(each, dict)]
    names = (each.get("name") for each in pod.resource_claims)
    return [{"name": name} for name in names if name and name not in used]


def is_sidecar(container: Manifest) -> bool:
    return _KEEPS_RUNNING.items() <= container.items()


def field_of(container: Manifest) -> str | None:
    """Where the resource has this container of a pod. None for ours."""
    if (name := container["name"]) in OUR_CONTAINERS:
        return None
    return f"spec.pod.{'sidecars' if is_sidecar(container) else 'initContainers'}[{name}]"


def _faults(container: Manifest, taken: list[str]) -> Iterator[str]:
    """Those that the API server would pass, or would not explain."""
    name, ports = container.get("name"), container.get("ports")
    if not (name and isinstance(name, str)):
        yield "name: each container needs a name."
    if name in taken:
        yield f"name: the pod has a container {name!r} already. Choose another name."
    if "restartPolicy" in container and not is_sidecar(container):
        yield "restartPolicy: only Always is possible. Leave it out."
    for port in ports if isinstance(ports, list) else ():
        for ours, number in SERVER_PORTS.items() if isinstance(port, dict) else ():
            # It could answer the server's probes, and so pass the gate for it.
            if port.get("name") == ours or port.get("containerPort") == number:
                yield f"ports: the server has the port {ours!r}, {number}. Choose another."
