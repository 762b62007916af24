"""One service and all that belongs to it, from the cache or from the API server.

The cache is enough to find that nothing needs doing, to report status, and to give a new service
its first children. Any other change to a child is decided again on a direct read.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from modelet.spec.group import NAME_LABEL
from modelet_operator.kube.api import Api
from modelet_operator.kube.cache import Cache, Objects, is_new, version_of
from modelet_operator.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    INFERENCE_SERVICE,
    POD,
    Key,
    Kind,
    Manifest,
)
from modelet_operator.manifests.names import revision_name


class Stale(Exception):
    """The snapshot does not bear the step that was decided on it."""


@dataclass(frozen=True)
class Snapshot:
    key: Key
    objects: Objects
    is_direct: bool

    @property
    def resource(self) -> Manifest | None:
        # The deletion of an earlier one of that name may still be on its way.
        return max(self.of(INFERENCE_SERVICE), key=version_of, default=None)

    @property
    def is_blank(self) -> bool:
        """No operator has done anything for it yet."""
        resource = self.resource
        return bool(resource and is_new(resource)) and sum(map(len, self.objects.values())) == 1

    def of(self, kind: Kind) -> list[Manifest]:
        return sorted(self.objects.get(kind, []), key=lambda found: found["metadata"]["name"])


def from_cache(cache: Cache, key: Key) -> Snapshot:
    objects: Objects = defaultdict(list)
    for entry in cache.entries(key):
        objects[entry.kind].append(entry.parsed())
    return Snapshot(key, objects, is_direct=False)


async def read_directly(api: Api, cache: Cache, key: Key) -> Snapshot:
    """Children are read by name, which costs the same however many others the namespace holds."""
    known, cached_uids = cache.known(key), [entry.uid for entry in cache.entries(key)]
    resource = await api.get(INFERENCE_SERVICE, key)
    objects: Objects = defaultdict(list)
    if resource:
        names = {(kind, name) for kind, name, _ in known if kind not in (INFERENCE_SERVICE, POD)}
        wanted = list(names | _named_in_status(resource))
        newest_pod = max((version for kind, _, version in known if kind is POD), default=0)
        pods, children = await asyncio.gather(
            api.select(POD, key, not_older_than=newest_pod),
            asyncio.gather(*(api.get(kind, Key(key.namespace, name)) for kind, name in wanted)),
        )
        objects |= {INFERENCE_SERVICE: [resource], POD: list(pods)}
        for (kind, _), child in zip(wanted, children, strict=True):
            if child and is_labelled(child, key):
                objects[kind].append(child)
    cache.expect_only(key, objects, instead_of=cached_uids)
    return Snapshot(key, objects, is_direct=True)


def is_labelled(child: Manifest, key: Key) -> bool:
    return bool(child["metadata"].get("labels", {}).get(NAME_LABEL) == key.name)


def _named_in_status(resource: Manifest) -> set[tuple[Kind, str]]:
    """The operator before us may have made these since our watches last heard anything."""
    status = resource.get("status", {})
    return {
        (kind, revision_name(resource["metadata"]["name"], revision))
        for revision in filter(None, map(status.get, ("servingRevision", "wantedRevision")))
        for kind in (CONFIG_MAP, DEPLOYMENT)
    }
