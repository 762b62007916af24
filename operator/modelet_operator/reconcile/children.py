"""One service's children. Every write to a child goes through here, and reaches only our own."""

import hashlib
import json
import logging
from dataclasses import dataclass
from http import HTTPStatus

from modelet.spec.group import API_VERSION, GROUP, KIND, NAME_LABEL
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.cache import Cache, Objects, is_new, version_of
from modelet_operator.kube.drift import is_current, patch_to_undo_edits, ports, with_restart_of
from modelet_operator.kube.kinds import (
    CHILD_KINDS,
    CONFIG_MAP,
    DEPLOYMENT,
    INFERENCE_SERVICE,
    SERVICE,
    Key,
    Kind,
    Manifest,
)
from modelet_operator.manifests.labels import with_labels
from modelet_operator.problem import Problem
from modelet_operator.reconcile.api_errors import (
    gate_is_off,
    gated_fields,
    lasting_problem,
    name_conflict,
)

logger = logging.getLogger(__name__)


# The API server fills in and rewrites what we send, so only this shows whether it is current.
_APPLIED_ANNOTATION = f"{GROUP}/applied"
# No object has this version. So applying with it creates one, or else fails with a conflict.
_ONLY_IF_ABSENT = "1"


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


def is_labelled(child: Manifest, key: Key) -> bool:
    return bool(child["metadata"].get("labels", {}).get(NAME_LABEL) == key.name)


class Rejected(Exception):
    """A child cannot be written until someone changes something."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class Children:
    """A write raises Stale unless the snapshot was read directly, or the service is blank."""

    def __init__(self, api: Api, cache: Cache, snapshot: Snapshot, uid: str) -> None:
        self._api = api
        self._cache = cache
        self._key = snapshot.key
        self.owner = uid
        """The InferenceService's UID."""
        self.labels: dict[str, str] = (snapshot.resource or {}).get("spec", {}).get("labels", {})
        """The resource's `spec.labels`, which hold even if it is at fault elsewhere."""
        self._is_direct = snapshot.is_direct
        self._is_blank = snapshot.is_blank and not snapshot.is_direct
        self._owned = {
            kind: {each["metadata"]["name"]: each for each in snapshot.of(kind) if self._owns(each)}
            for kind in CHILD_KINDS
        }
        self._seen = {each["metadata"]["uid"] for kind in CHILD_KINDS for each in snapshot.of(kind)}

    @property
    def just_created(self) -> bool:
        """Whether a blank service has been given its first children."""
        return self._is_blank and any(self._owned.values())

    def of(self, kind: Kind) -> dict[str, Manifest]:
        """By name, with the writes made so far."""
        return dict(self._owned[kind])

    async def apply(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> None:
        """Writes only if something differs. Raises Rejected."""
        name = manifest["metadata"]["name"]
        desired = with_restart_of(None, self._stamp(with_labels(manifest, self.labels)))
        existing = self._owned[kind].get(name)
        if existing and is_current(existing, desired):
            return
        if self._is_blank and not (dry_run and gated_fields(desired)):
            if not dry_run:  # The real write is the trial, and a refusal is taken back.
                await self._create(kind, desired)
            return
        if not self._is_direct:
            raise Stale
        existing = existing or await self._find_own(kind, name)
        if existing:
            desired["metadata"]["uid"] = existing["metadata"]["uid"]
        try:
            if existing and not dry_run:
                await self._undo_edits(kind, existing, desired)
            applied = await self._api.apply(kind, desired, dry_run=dry_run)
        except ApiError as error:
            if problem := lasting_problem(kind, error.status, str(error), desired):
                raise Rejected(problem) from error
            raise
        if not dry_run:
            self._note(kind, applied)
        elif dropped := gated_fields(desired) - gated_fields(applied):
            raise Rejected(gate_is_off(min(dropped)))

    async def keep(self, kind: Kind, name: str, manifest: Manifest | None) -> list[Problem]:
        """Applies it, or with None deletes it. Returns why it could not be written."""
        try:
            await (self.apply(kind, manifest) if manifest else self.delete(kind, name))
        except Rejected as rejection:
            return [rejection.problem]
        return []

    async def delete(self, kind: Kind, name: str) -> None:
        child = self._owned[kind].pop(name, None)
        if child and "deletionTimestamp" not in child["metadata"]:
            if not (self._is_direct or self._is_blank):
                raise Stale
            await self._api.delete(kind, child)
            self._cache.expect_gone(kind, child)
            logger.info("%s: deleted %s %s", self._key, kind.name, name)

    async def _create(self, kind: Kind, desired: Manifest) -> None:
        """Needs no read first, as it cannot change anything that exists."""
        desired["metadata"]["resourceVersion"] = _ONLY_IF_ABSENT
        try:
            self._note(kind, await self._api.apply(kind, desired))
        except ApiError as error:
            refused = lasting_problem(kind, error.status, str(error))
            if refused and kind is DEPLOYMENT:
                # A template that cannot run must not stay frozen.
                await self.delete(CONFIG_MAP, desired["metadata"]["name"])
            if refused or error.status == HTTPStatus.CONFLICT:
                raise Stale from error
            raise

    async def _find_own(self, kind: Kind, name: str) -> Manifest | None:
        """What the snapshot lacks may be someone else's, or ours with its label taken off."""
        found = await self._api.get(kind, Key(self._key.namespace, name))
        if found and not self._owns(found):
            raise Rejected(name_conflict(kind, name))
        if found and is_labelled(found, self._key) and found["metadata"]["uid"] not in self._seen:
            self._cache.expect(kind, found)
            raise Stale  # No watch has shown it yet, and the plan took it for missing.
        return found

    async def _undo_edits(self, kind: Kind, existing: Manifest, desired: Manifest) -> None:
        if kind is SERVICE and ports(existing) != ports(desired):
            await self._replace_ports(existing, desired)
        elif parts := patch_to_undo_edits(existing, desired):
            await self._api.patch(kind, existing, parts)

    def _note(self, kind: Kind, applied: Manifest) -> None:
        name = applied["metadata"]["name"]
        self._owned[kind][name] = applied
        self._cache.expect(kind, applied)
        logger.info("%s: applied %s %s", self._key, kind.name, name)

    async def _replace_ports(self, service: Manifest, desired: Manifest) -> None:
        """Applying merges ports by number, so it would keep an edited one beside ours."""
        await self._api.merge(SERVICE, service, desired, dry_run=True)  # All of it, or nothing.
        await self._api.merge(SERVICE, service, {"spec": {"ports": desired["spec"]["ports"]}})

    def _owns(self, child: Manifest) -> bool:
        return any(ref["uid"] == self.owner for ref in child["metadata"].get("ownerReferences", []))

    def _stamp(self, manifest: Manifest) -> Manifest:
        digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:16]
        owner = {"apiVersion": API_VERSION, "kind": KIND, "name": self._key.name, "uid": self.owner}
        metadata = manifest["metadata"]
        return manifest | {
            "metadata": {
                **metadata,
                "annotations": {**metadata.get("annotations", {}), _APPLIED_ANNOTATION: digest},
                "ownerReferences": [{**owner, "controller": True}],
            }
        }
