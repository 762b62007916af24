"""Whether a child still is what we applied. Pure.

The API server and admission webhooks rewrite a pod template, so its values cannot be compared with
ours. But whoever changes or adds a field becomes its manager, and a removed one is plainly missing.
"""

from modelet_operator.kube.kinds import FIELD_MANAGER, Manifest

# `kubectl rollout restart` sets it, and taking it away would restart the pods again.
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_RESTART_FIELDS: Manifest = {
    "f:template": {"f:metadata": {"f:annotations": {f"f:{_RESTARTED_AT}": {}}}},
}


def is_current(existing: Manifest, desired: Manifest) -> bool:
    if not _contains(existing, desired) or ports(existing) != ports(desired):
        return False
    editors = {entry["manager"] for entry in foreign_spec_fields(existing)} - {FIELD_MANAGER}
    return not editors and _has_shape(_template(existing), _template(desired))


def ports(child: Manifest) -> set[tuple[int, str]]:
    listed = child.get("spec", {}).get("ports", [])
    return {(port["port"], port.get("protocol", "TCP")) for port in listed}


def foreign_spec_fields(child: Manifest) -> list[Manifest]:
    """The entries of `managedFields` for the parts of a spec that applying would not take away.

    Only where any addition matters: in a Deployment, an Ingress, a route or a NetworkPolicy.
    """
    return [
        entry
        for entry in child["metadata"].get("managedFields", [])
        if (_template(child) or "networking.k8s.io/" in entry.get("apiVersion", ""))
        and (entry.get("manager"), entry.get("operation")) != (FIELD_MANAGER, "Apply")
        and entry.get("fieldsV1", {}).get("f:spec") not in (None, _RESTART_FIELDS)
    ]


def patch_to_undo_edits(existing: Manifest, desired: Manifest) -> dict[str, object]:
    """The parts to replace before applying, by JSON pointer. Empty if applying is enough."""
    if not (foreign := foreign_spec_fields(existing)):
        return {}
    # A manager that set a field to our own value would stay, and look like an edit for ever.
    kept = [entry for entry in existing["metadata"]["managedFields"] if entry not in foreign]
    return {"/spec": with_restart_of(existing, desired)["spec"], "/metadata/managedFields": kept}


def with_restart_of(existing: Manifest | None, desired: Manifest) -> Manifest:
    """`desired`, marked as restarted just as `existing` is."""
    if not (template := _template(desired)):
        return desired
    annotations = dict(template["metadata"].get("annotations", {}))
    annotations.pop(_RESTARTED_AT, None)
    found = _template(existing or {}).get("metadata", {}).get("annotations", {})
    if _RESTARTED_AT in found:
        annotations[_RESTARTED_AT] = found[_RESTARTED_AT]
    template = template | {"metadata": template["metadata"] | {"annotations": annotations}}
    return desired | {"spec": desired["spec"] | {"template": template}}


def _template(child: Manifest) -> Manifest:
    template: Manifest = child.get("spec", {}).get("template", {})
    return template


def _contains(existing: object, desired: object) -> bool:
    """Whether all that we set is there, but for a pod template."""
    match existing, desired:
        # One more key in a selector, and it selects nothing.
        case {"selector": found}, {"selector": wanted} if found != wanted:
            return False
        case dict(existing), dict(desired):
            return all(
                name in ("apiVersion", "kind", "template") or _contains(existing.get(name), value)
                for name, value in desired.items()
            )
        case list(existing), list(desired):
            return all(any(_contains(entry, value) for entry in existing) for value in desired)
        case _:
            return existing == desired


def _has_shape(existing: object, desired: object) -> bool:
    """Whether every field and named entry is there, with whatever value."""
    match existing, desired:
        case {"name": found}, {"name": wanted} if found != wanted:
            return False
        case dict(existing), dict(desired):
            return all(_has_shape(existing.get(name), value) for name, value in desired.items())
        case list(existing), list(desired):
            return all(any(_has_shape(entry, value) for entry in existing) for value in desired)
        case None, dict(desired):
            return _has_shape({}, desired)
        case _:
            return existing is not None or not desired  # The API server drops most empty values.
