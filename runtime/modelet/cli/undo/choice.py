"""Which revision to go back to, and the resource that asks for it. Pure."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from itertools import product

from modelet.cli.deploy.changes import settings_of
from modelet.cli.deploy.kubectl import DeployFailed, Manifest
from modelet.errors import InvalidSpec, listed, prefixed
from modelet.spec import InferenceService
from modelet.spec.group import REFRESH_ANNOTATION, SETTINGS_ANNOTATION
from modelet.spec.revision import SECTIONS, revision_of, source_of
from modelet.spec.status import Status

# Going back to an older model must not quietly change who may call it, or what is recorded.
_ACCESS = ("auth", "tls", "capture", "expose")


def choose(live: Manifest, records: Mapping[str, Manifest], to: str | None) -> str:
    name, status = live["metadata"]["name"], Status.parse(live.get("status", {}))
    present = _revision_of(live)
    served = [each.revision for each in status.history] or [
        *filter(None, [status.serving_revision])
    ]
    if to is not None and to not in served:
        known = f"Its history has {listed(dict.fromkeys(served))}." if served else "None has."
        raise DeployFailed(f"{to!r} is not a revision of {name} that has served. {known}")
    serving = records.get(status.serving_revision or "", {})
    is_settled = present == (serving.get("origin") or status.serving_revision)
    if not to and is_settled and "canary" in live["spec"]:
        # The canary is most likely what was meant, and the stable model has done no wrong.
        raise DeployFailed(
            f"{name} has a canary, which undo leaves alone. To end it, remove spec.canary. To take "
            f"the stable model back, pass --to with a revision of `modelet history {name}`."
        )
    for revision in [to] if to else served:
        if not (record := records.get(revision)):
            raise DeployFailed(
                f"The ConfigMap of revision {revision} was deleted, and its spec with it. Apply "
                "the earlier file."
            )
        # A change that is refused or under way is undone by the serving revision's own spec.
        if record["lost"] and revision != status.serving_revision:
            raise DeployFailed(overwritten(revision))
        if to or (record["promotion"] and (record["origin"] or revision) != present):
            return revision
    raise DeployFailed(
        f"{name} has no earlier revision to go back to. `modelet history {name}` shows what served."
    )


def overwritten(revision: str) -> str:
    return (
        f"The files of revision {revision} have been replaced in their store, so it cannot come "
        "back. Restore them and deploy them, or pick another revision with --to."
    )


def restored(live: Manifest, revision: str, record: Manifest) -> Manifest:
    """`live`, with the parts that make a revision as they were for that one."""
    source = record.get("source")
    for parts in [source] if source else _guesses(live, record):
        resource = _with_source(live, parts)
        for candidate in (resource, _with_path(resource, parts)):
            if _revision_of(candidate) == (record["origin"] or revision):
                return candidate
    if not source:
        raise DeployFailed(
            f"The spec of revision {revision} was not recorded, and more than its model has "
            "changed since. Apply the earlier file."
        )
    with prefixed(f"Revision {revision} does not fit the rest of the present spec. ", InvalidSpec):
        InferenceService.parse(candidate)
    raise DeployFailed(
        f"The recorded spec does not make revision {revision}. Use the modelet of the operator's "
        "version, or apply the earlier file."
    )


def changed_access(old: Manifest, new: Manifest) -> list[str]:
    return [f"spec.{part}" for part in _ACCESS if old["spec"].get(part) != new["spec"].get(part)]


def _with_source(live: Manifest, source: Manifest) -> Manifest:
    resource = settings_of(live)
    spec, annotations = resource["spec"], resource["metadata"].setdefault("annotations", {})
    for part in SECTIONS:
        spec.pop(part, None)
        if source.get(part) is not None:
            spec[part] = deepcopy(source[part])
    annotations.pop(REFRESH_ANNOTATION, None)
    if source.get("refresh") is not None:
        annotations[REFRESH_ANNOTATION] = source["refresh"]
    return resource


def _with_path(resource: Manifest, source: Manifest) -> Manifest:
    """`expose` is part of a revision only through its path, which the pods have to know."""
    present, earlier = resource["spec"].get("expose", {}), source.get("expose")
    if not earlier:
        expose = {name: present[name] for name in present if name != "path"}
    elif earlier["host"] == present.get("host"):
        expose = present | {"path": earlier["path"]}
    else:  # The present certificate and routes are another host's.
        expose = earlier
    return resource | {"spec": resource["spec"] | {"expose": expose}} if expose else resource


def _guesses(live: Manifest, record: Manifest) -> Iterator[Manifest]:
    """For a revision that was promoted before specs were recorded. Its name tells which is right.

    Its pods' settings have some parts. Each of the others is either as it is now, or absent.
    """
    settings = json.loads(record["template"]["metadata"]["annotations"][SETTINGS_ANNOTATION])
    known = {part: settings.get(part) for part in ("tensorflowServing", "auth", "tls", "limits")}
    present = source_of(InferenceService.parse(settings_of(live)))
    others = [part for part in present if part not in (*known, "model", "models", "expose")]
    for models in ({"model": settings["models"][0]}, {"models": settings["models"]}):
        for values in product(*((present[part], None) for part in others)):
            yield known | models | dict(zip(others, values, strict=True))


def _revision_of(resource: Manifest) -> str | None:
    with suppress(InvalidSpec):
        return revision_of(InferenceService.parse(resource | {"status": None}))
    return None
