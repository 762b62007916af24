"""Why the API server would not take a child, in the terms of the resource that the user wrote."""

import re
from http import HTTPStatus

from modelet.spec.group import KIND
from modelet_operator.kube.kinds import SERVICE, Kind, Manifest, condition_of
from modelet_operator.manifests.containers import field_of, is_sidecar
from modelet_operator.problem import Problem, sentence

_TEMPLATE = r"\.?spec\.template\."
_CONTAINER = rf"{_TEMPLATE}spec\.(?:initC|c)ontainers\[[^]]*\]\."
_REWORDINGS = {
    rf"{_CONTAINER}(?=resources)": "spec.",
    rf"{_CONTAINER}(?=image)": "spec.runtime.",
    _CONTAINER: "spec.pod.",
    rf"{_TEMPLATE}(?:spec\.|metadata\.)?": "spec.pod.",
    "field not declared in schema": "unknown field",
    r"&value\.valueUnstructured\{Value:(.*)\}": r"\1",
}
_GATES = {"resourceClaims": "DynamicResourceAllocation", "sidecars": "SidecarContainers"}


def name_conflict(kind: Kind, name: str) -> Problem:
    remedy = "Delete it, or set spec.service.name." if kind is SERVICE else "Delete it."
    return Problem(
        "NameConflict",
        f"The {kind.name} {name!r} exists and does not belong to this {KIND}. {remedy}",
    )


def gated_fields(child: Manifest) -> set[str]:
    """Those of `spec.pod` that it has, and that an API server may drop without a word."""
    pod = _pod_of(child)
    has = {
        "resourceClaims": pod.get("resourceClaims"),
        "sidecars": any(map(is_sidecar, pod.get("initContainers", ()))),
    }
    return {field for field, value in has.items() if value}


def gate_is_off(field: str) -> Problem:
    return Problem(
        "InvalidSpec",
        f"spec.pod.{field}: this cluster would ignore it. Turn on its feature gate "
        f"{_GATES[field]}, or remove the field.",
    )


def lasting_problem(
    kind: Kind, status: int, message: str, sent: Manifest | None = None
) -> Problem | None:
    """None for an error that may pass by itself."""
    # Server-side apply reports an unknown or mistyped field as an internal error.
    cause, mistyped = re.subn(r"^failed to create typed patch object \(.*?\): ", "", message)
    if mistyped or status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
        # A fault in `spec.pod` is reported for each container, and those in a map in any order.
        faults = sorted({_reword(fault, _pod_of(sent or {})) for fault in _split(cause)})
        return Problem("InvalidSpec", f"The {kind.name} is not valid: {' '.join(faults)}")
    if status == HTTPStatus.FORBIDDEN:
        return Problem("Forbidden", f"The cluster refuses the {kind.name}: {sentence(cause)}")
    return None


def with_first_message(problem: Problem, resource: Manifest) -> Problem:
    """Of a map's unknown fields, the API server names one at random. The status keeps to one."""
    stalled = condition_of(resource, "Stalled")
    same_spec = stalled.get("observedGeneration") == resource["metadata"]["generation"]
    if same_spec and all("unknown field" in text for text in (stalled["message"], problem.message)):
        first = re.sub(r" Revision \w+ goes on serving\.$", "", stalled["message"])
        return Problem(problem.reason, first)
    return problem


def _split(cause: str) -> list[str]:
    cause = re.sub(r'^\S+ "[^"]*" is invalid: |^errors:\s+', "", cause)
    if cause.startswith("["):
        return re.split(r", (?=spec\.|metadata\.)", cause[1:-1])
    return cause.splitlines()


def _pod_of(child: Manifest) -> Manifest:
    pod: Manifest = child.get("spec", {}).get("template", {}).get("spec", {})
    return pod


def _reword(fault: str, pod: Manifest) -> str:
    for index, container in enumerate(pod.get("initContainers", ())):
        if field := field_of(container):
            for key in (index, f'name="{container["name"]}"'):
                path = re.escape(f"spec.initContainers[{key}]")
                fault = field.join(re.split(_TEMPLATE + path, fault))
    for pattern, replacement in _REWORDINGS.items():
        fault = re.sub(pattern, replacement, fault)
    return sentence(fault)
