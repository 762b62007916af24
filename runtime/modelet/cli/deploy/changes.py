"""How a service as the cluster has it differs from what it is to become."""

import json
from collections.abc import Iterator
from copy import deepcopy

from modelet.cli.deploy.claim import let_pods_apart
from modelet.cli.deploy.kubectl import Manifest

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def settings_of(stored: Manifest) -> Manifest:
    """A copy of what people set, without what the cluster and kubectl add."""
    metadata = deepcopy(stored["metadata"])
    metadata.get("annotations", {}).pop(_LAST_APPLIED, None)
    kept = ("name", "namespace", "labels", "annotations")
    return {
        "apiVersion": stored["apiVersion"],
        "kind": stored["kind"],
        "metadata": {key: metadata[key] for key in kept if metadata.get(key)},
        "spec": deepcopy(stored["spec"]),
    }


def removals(live: Manifest, result: Manifest, *, written: Manifest) -> list[str]:
    """The paths of the settings that `live` loses. `result` is what `written` makes of it."""
    old, new = settings_of(live), settings_of(result)
    let_pods_apart(old["spec"])  # That affinity is ours, and goes with its claim.
    let_pods_apart(new["spec"])
    if "replicas" not in written["spec"] and old["spec"]["replicas"] != new["spec"]["replicas"]:
        del new["spec"]["replicas"]  # It is only the default.
    new["metadata"] = {"labels": {}, "annotations": {}} | new["metadata"]
    return [path.removeprefix(".") for path in _missing(old, new, "")]


def patch_for(live: Manifest, old: Manifest, new: Manifest) -> Manifest:
    """A merge patch that does to `live` what makes the spec `old` into `new`.

    It is noted as `kubectl apply` would note it. Otherwise, a file that is applied later would
    get its URI back, and be left with this model's digest.
    """
    change, metadata = {"spec": _difference(old, new)}, live["metadata"]
    applied = json.loads(metadata.get("annotations", {}).get(_LAST_APPLIED) or "{}")
    applied = {key: live[key] for key in ("apiVersion", "kind")} | _patched(applied, change)
    noted = {_LAST_APPLIED: json.dumps(applied, separators=(",", ":"))}
    return change | {"metadata": {"annotations": noted}}


def _missing(old: object, new: object, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from _missing(value, new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"
    elif isinstance(old, list) and isinstance(new, list):
        named = {each["name"]: each for each in new if isinstance(each, dict) and "name" in each}
        for index, entry in enumerate(old):
            name = entry.get("name") if isinstance(entry, dict) else None
            if name in named and entry not in new:
                yield from _missing(entry, named[name], f"{path}[{name}]")
            elif entry not in new and (name or len(new) < len(old)):
                yield f"{path}[{name or index}]"
            elif entry not in new:
                yield from _missing(entry, new[index], f"{path}[{index}]")


def _difference(old: Manifest, new: Manifest) -> Manifest:
    patch: Manifest = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if (before := old.get(key)) != value:
            are_maps = isinstance(before, dict) and isinstance(value, dict)
            patch[key] = _difference(old[key], value) if are_maps else value
    return patch


def _patched(document: Manifest, patch: Manifest) -> Manifest:
    result = dict(document)
    for key, value in patch.items():
        if isinstance(value, dict) and value:
            value = _patched(result.get(key) or {}, value) or None
        if value is None:
            result.pop(key, None)
        else:
            result[key] = value
    return result
