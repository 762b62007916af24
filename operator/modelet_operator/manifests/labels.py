"""`spec.labels`. They are in no pod template, where a change would restart the pods."""

from collections.abc import Mapping

from modelet.spec.group import GROUP
from modelet_operator.kube.kinds import Manifest

# The keys that we gave a pod, and so may change or take away.
_GIVEN = f"{GROUP}/labels"


def with_labels(child: Manifest, labels: Mapping[str, str]) -> Manifest:
    """The child's own win."""
    metadata = child["metadata"]
    return child | {"metadata": metadata | {"labels": {**labels, **metadata["labels"]}}}


def patch_for_labels(pod: Manifest, labels: Mapping[str, str]) -> Manifest | None:
    """A merge patch, if the pod needs one. A label that it got in another way stays as it is."""
    present = pod["metadata"]["labels"]
    given = pod["metadata"].get("annotations", {}).get(_GIVEN, "").split()
    ours = {key: labels[key] for key in sorted(labels) if key in given or key not in present}
    if list(ours) == given and ours.items() <= present.items():
        return None
    noted = {_GIVEN: " ".join(ours) or None}
    return {"metadata": {"labels": dict.fromkeys(given) | ours, "annotations": noted}}
