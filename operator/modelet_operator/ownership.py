"""One service's children. Every write to a child goes through here, and reaches only our own."""

import asyncio
import hashlib
import json
import logging
from typing import Self

from modelet.spec.group import API_VERSION, GROUP, KIND
from modelet_operator.api import Api, ApiError
from modelet_operator.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE, Kind, Manifest
from modelet_operator.names import Key
from modelet_operator.problem import Problem
from modelet_operator.rejections import lasting_problem, name_conflict

logger = logging.getLogger(__name__)

CHILD_KINDS = (CONFIG_MAP, DEPLOYMENT, SERVICE)

# The API server fills in and rewrites what we send, so only this shows whether it is current.
_APPLIED_ANNOTATION = f"{GROUP}/applied"


class Rejected(Exception):
    """A child cannot be written until someone changes something."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class Children:
    def __init__(self, api: Api, key: Key, uid: str) -> None:
        self._api = api
        self._key = key
        self._uid = uid
        self._owned: dict[Kind, dict[str, Manifest]] = {}

    @classmethod
    async def read(cls, api: Api, key: Key, uid: str) -> Self:
        children = cls(api, key, uid)
        listings = await asyncio.gather(
            *(api.list(kind, key.namespace, selector=key.selector) for kind in CHILD_KINDS)
        )
        for kind, found in zip(CHILD_KINDS, listings, strict=True):
            children._owned[kind] = {
                child["metadata"]["name"]: child for child in found if children._owns(child)
            }
        return children

    def of(self, kind: Kind) -> dict[str, Manifest]:
        """By name, with the writes made so far."""
        return dict(self._owned[kind])

    async def apply(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> None:
        """Writes only if something differs. Raises Rejected."""
        name = manifest["metadata"]["name"]
        desired = self._stamp(manifest)
        existing = self._owned[kind].get(name)
        if existing and _is_current(existing, desired) and _ports(existing) == _ports(desired):
            return
        existing = existing or await self._api.get(kind, Key(self._key.namespace, name))
        if existing and not self._owns(existing):
            raise Rejected(name_conflict(kind, name))
        if existing:
            desired["metadata"]["uid"] = existing["metadata"]["uid"]
        try:
            if existing and _ports(existing) != _ports(desired) and not dry_run:
                await self._replace_ports(existing, desired)
            applied = await self._api.apply(kind, desired, dry_run=dry_run)
        except ApiError as error:
            if problem := lasting_problem(kind, error.status, str(error)):
                raise Rejected(problem) from error
            raise
        if not dry_run:
            self._owned[kind][name] = applied
            logger.info("%s: applied %s %s", self._key, kind.name, name)

    async def delete(self, kind: Kind, name: str) -> None:
        child = self._owned[kind].pop(name, None)
        if child and "deletionTimestamp" not in child["metadata"]:
            await self._api.delete(kind, child)
            logger.info("%s: deleted %s %s", self._key, kind.name, name)

    async def _replace_ports(self, service: Manifest, desired: Manifest) -> None:
        """Applying merges ports by number, so it would keep an edited one beside ours."""
        await self._api.merge(SERVICE, service, desired, dry_run=True)  # All of it, or nothing.
        await self._api.merge(SERVICE, service, {"spec": {"ports": desired["spec"]["ports"]}})

    def _owns(self, child: Manifest) -> bool:
        return any(ref["uid"] == self._uid for ref in child["metadata"].get("ownerReferences", []))

    def _stamp(self, manifest: Manifest) -> Manifest:
        digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:16]
        owner = {"apiVersion": API_VERSION, "kind": KIND, "name": self._key.name, "uid": self._uid}
        metadata = manifest["metadata"]
        return manifest | {
            "metadata": {
                **metadata,
                "annotations": {**metadata.get("annotations", {}), _APPLIED_ANNOTATION: digest},
                "ownerReferences": [{**owner, "controller": True}],
            }
        }


def _ports(child: Manifest) -> set[tuple[int, str]]:
    ports = child.get("spec", {}).get("ports", [])
    return {(port["port"], port.get("protocol", "TCP")) for port in ports}


def _is_current(existing: object, desired: object) -> bool:
    """Whether all that we set is there. A pod template is normalised too much to compare."""
    match existing, desired:
        # One more key in a selector, and it selects nothing.
        case {"selector": found}, {"selector": wanted} if found != wanted:
            return False
        case dict(existing), dict(desired):
            return all(
                name in ("apiVersion", "kind", "template") or _is_current(existing.get(name), value)
                for name, value in desired.items()
            )
        case list(existing), list(desired):
            return all(any(_is_current(entry, value) for entry in existing) for value in desired)
        case _:
            return existing == desired
