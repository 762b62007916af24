"""`status.models`: pods that say the same of a model share an entry. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from modelet.spec.status import MAX_MODELS, MAX_POD_NAMES, MAX_VERSIONS, ModelStatus, VersionStatus
from modelet_operator.manifests.settings import model_names_in
from modelet_operator.pods.report import AVAILABLE, FAILED, Readings, Report
from modelet_operator.problem import sentence
from modelet_operator.rollout.revisions import Revision

MAX_LIST_BYTES = 128 * 1024


@dataclass
class _Variant:
    """What some pods have under one name. `versions` is None for those that were not read."""

    digest: str | None
    versions: list[VersionStatus] | None
    pods: list[str] = field(default_factory=list, compare=False)


def list_models(revisions: Iterable[Revision], readings: Readings) -> tuple[list[ModelStatus], int]:
    """The entries that fit, with any trouble first, and how many do not."""
    entries = [entry for each in revisions if each.ready_pods for entry in _entries(each, readings)]
    failing = {each.name for each in entries if any(v.state == FAILED for v in each.versions or ())}
    entries.sort(key=lambda each: (each.name not in failing, not each.only_on))
    shown, room = [], MAX_LIST_BYTES
    for entry in entries[:MAX_MODELS]:
        if (size := len(entry.model_dump_json(exclude_none=True).encode())) <= room:
            shown.append(entry)
            room -= size
    return shown, len(entries) - len(shown)


def failed_newest(readings: Readings) -> list[str]:
    """A message for each model whose newest version has failed on some pod."""
    messages: dict[str, str] = {}
    for report in _reports(readings).values():
        for name, versions in report.items():
            if versions and versions[0].state == FAILED:
                fallback = next((v.version for v in versions if v.state == AVAILABLE), None)
                instead = "" if fallback is None else f" Version {fallback} goes on serving."
                messages.setdefault(name, describe_failure(name, versions[0]) + instead)
    return list(messages.values())


def describe_failure(model: str, version: VersionStatus) -> str:
    cause = sentence(version.message or version.reason or "")
    return f"Version {version.version} of model {model!r} failed to load: {cause}"


def _reports(readings: Readings) -> dict[str, Report]:
    return {pod: reading for pod, reading in readings.items() if isinstance(reading, dict)}


def _entries(revision: Revision, readings: Readings) -> Iterator[ModelStatus]:
    reports = _reports(readings)
    read = {pod.name for pod in revision.ready_pods if pod.name in reports}
    for name, variants in _variants(revision, reports).items():
        for variant in variants:
            # A folder of models may have gained one between the starts of two pods.
            differs = len(variants) > 1 or not read.issubset(variant.pods)
            versions = variant.versions or []
            yield ModelStatus.parse(
                {
                    "name": name,
                    "revision": revision.id,
                    "digest": variant.digest,
                    "onlyOn": variant.pods[:MAX_POD_NAMES] if differs else None,
                    "versions": versions[:MAX_VERSIONS] or None,
                    "omittedVersions": len(versions[MAX_VERSIONS:]) or None,
                }
            )


def _variants(revision: Revision, reports: dict[str, Report]) -> dict[str, list[_Variant]]:
    names = model_names_in(revision.record.template)
    found: dict[str, list[_Variant]] = {}
    # Pods that were read come first, so that the others add only a digest that is new.
    for pod in sorted(revision.ready_pods, key=lambda each: each.name not in reports):
        # With many models, a pod's list of digests ends early.
        digests = dict(zip(names, pod.digests, strict=False))
        if pod.name in reports:
            own = {n: _Variant(digests.get(n), each) for n, each in reports[pod.name].items()}
        else:
            read = {v.digest for each in found.values() for v in each if v.versions is not None}
            own = {n: _Variant(d, None) for n, d in digests.items() if d and d not in read}
        for name, variant in own.items():
            variants = found.setdefault(name, [])
            if variant not in variants:
                variants.append(variant)
            variants[variants.index(variant)].pods.append(pod.name)
    return found
