"""Why the API server would not take a child, in the terms of the resource that the user wrote."""

import re
from http import HTTPStatus

from modelet.spec.group import KIND
from modelet_operator.kube.kinds import SERVICE, Kind, Manifest, condition_of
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


def name_conflict(kind: Kind, name: str) -> Problem:
    remedy = "Delete it, or set spec.service.name." if kind is SERVICE else "Delete it."
    return Problem(
        "NameConflict",
        f"The {kind.name} {name!r} exists and does not belong to this {KIND}. {remedy}",
    )


def lasting_problem(kind: Kind, status: int, message: str) -> Problem | None:
    """None for an error that may pass by itself."""
    # Server-side apply reports an unknown or mistyped field as an internal error.
    cause, mistyped = re.subn(r"^failed to create typed patch object \(.*?\): ", "", message)
    if mistyped or status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
        # A fault in `spec.pod` is reported for each container, and those in a map in any order.
        faults = sorted(set(map(_reword, _split(cause))))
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


def _reword(fault: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        fault = re.sub(pattern, replacement, fault)
    return sentence(fault)
