"""What the watches have shown of each service, and whether they have caught up with what we know.

Only watches fill it. What we write, or read directly, is noted as expected, and a service's entry
is not offered until the watches have delivered that much. So it never takes us back in time.
"""

import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import from_json, to_json

from modelet.spec.group import NAME_LABEL, REFRESH_ANNOTATION
from modelet_operator.kube.drift import foreign_spec_fields
from modelet_operator.kube.kinds import INFERENCE_SERVICE, Key, Kind, Manifest

Objects = dict[Kind, list[Manifest]]


class Scope(NamedTuple):
    """What one watch covers. With no namespace, that is all of them."""

    kind: Kind
    namespace: str | None


class Entry(NamedTuple):
    kind: Kind
    key: Key
    name: str
    uid: str
    version: int
    generation: int | None
    # As JSON, which takes a fifth of the memory, and which no reader can change. Compressing it
    # leaves a third of that, which pays for the records of each service's history.
    content: bytes

    @classmethod
    def of(cls, kind: Kind, found: Manifest) -> "Entry":
        metadata = found["metadata"]
        slim = {name: value for name, value in metadata.items() if name != "managedFields"}
        if edits := foreign_spec_fields(found):
            slim["managedFields"] = edits
        return cls(
            kind,
            key_of(kind, found),
            metadata["name"],
            metadata["uid"],
            version_of(found),
            metadata.get("generation"),
            zlib.compress(to_json(found | {"metadata": slim}), level=1),
        )

    def parsed(self) -> Manifest:
        manifest: Manifest = from_json(zlib.decompress(self.content))
        return manifest


class _Expected(NamedTuple):
    kind: Kind
    name: str
    version: int


@dataclass
class _Expectations:
    """What the watches have yet to show us of one service, by UID."""

    present: dict[str, _Expected] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    since: float = field(default_factory=time.monotonic)


def version_of(found: Manifest) -> int:
    """Those of one kind are ordered as numbers."""
    return int(found["metadata"]["resourceVersion"])


def key_of(kind: Kind, found: Manifest) -> Key:
    metadata = found["metadata"]
    name = metadata["name"] if kind is INFERENCE_SERVICE else metadata["labels"][NAME_LABEL]
    return Key(metadata["namespace"], name)


def is_new(resource: Manifest) -> bool:
    return bool(resource.get("status", {}).get("observedGeneration", 0) <= 0)


def is_edited(resource: Manifest) -> bool:
    """Since its status was written."""
    metadata, status = resource["metadata"], resource.get("status", {})
    asked = metadata["generation"], metadata.get("annotations", {}).get(REFRESH_ANNOTATION)
    observed = status.get("observedGeneration"), status.get("observedRefresh")
    return not is_new(resource) and asked != observed


class Cache:
    def __init__(self) -> None:
        self._by_uid: dict[str, Entry] = {}
        self._by_key: dict[Key, dict[str, Entry]] = {}
        self._listed_at: dict[Scope, int] = {}
        self._expectations: dict[Key, _Expectations] = {}

    # From the watches

    def replace(self, scope: Scope, entries: Iterable[Entry], version: int) -> set[Key]:
        """Takes a whole listing, and returns the services that it changes. After a gap in a watch,
        nothing else tells what was deleted meanwhile."""
        self._listed_at[scope] = version
        listed = {entry.uid: entry for entry in entries}
        changed = set()
        for old in list(self._by_uid.values()):
            in_scope = old.kind is scope.kind and scope.namespace in (None, old.key.namespace)
            if in_scope and listed.get(old.uid) != old:
                self._remove(old)
                changed.add(old.key)
        for uid, entry in listed.items():
            if uid not in self._by_uid:
                self._add(entry)
                changed.add(entry.key)
        return changed

    def update(self, entry: Entry, *, deleted: bool) -> Entry | None:
        """Takes one event, and returns the entry that it supersedes."""
        old = self._by_uid.get(entry.uid)
        scopes = (Scope(entry.kind, None), Scope(entry.kind, entry.key.namespace))
        if entry.version <= max(self._listed_at.get(scope, 0) for scope in scopes):
            return old  # It was on its way when a newer listing overtook it.
        if old:
            self._remove(old)
        if not deleted:
            self._add(entry)
        elif pending := self._expectations.get(entry.key):
            pending.present.pop(entry.uid, None)
        return old

    # From our own requests

    def expect(self, kind: Kind, found: Manifest) -> None:
        metadata = found["metadata"]
        pending = self._expectations.setdefault(key_of(kind, found), _Expectations())
        pending.present[metadata["uid"]] = _Expected(kind, metadata["name"], version_of(found))

    def expect_gone(self, kind: Kind, found: Manifest) -> None:
        pending = self._expectations.setdefault(key_of(kind, found), _Expectations())
        pending.present.pop(found["metadata"]["uid"], None)
        pending.gone.add(found["metadata"]["uid"])

    def expect_only(self, key: Key, objects: Objects, *, instead_of: Iterable[str]) -> None:
        """After a direct read, which looked for the objects with those UIDs."""
        pending = self._expectations[key] = _Expectations()
        for kind, found in objects.items():
            for each in found:
                self.expect(kind, each)
        pending.gone = set(instead_of) - pending.present.keys()
        if not (pending.present or pending.gone):
            del self._expectations[key]

    # For readers

    def seconds_behind(self, key: Key) -> float | None:
        """For how long the watches have owed us something of that service, if they do."""
        if (pending := self._expectations.get(key)) is None:
            return None
        held = self._by_key.get(key, {})
        if pending.gone & held.keys() or any(
            uid not in held or held[uid].version < expected.version
            for uid, expected in pending.present.items()
        ):
            return time.monotonic() - pending.since
        del self._expectations[key]
        return None

    def entries(self, key: Key) -> list[Entry]:
        return list(self._by_key.get(key, {}).values())

    def known(self, key: Key) -> list[tuple[Kind, str, int]]:
        """The kind, name and version of all that we have seen of a service, by any means."""
        expected = self._expectations[key].present.values() if key in self._expectations else ()
        return [*((each.kind, each.name, each.version) for each in self.entries(key)), *expected]

    def resources(self) -> list[Entry]:
        return self.of_kind(INFERENCE_SERVICE)

    def of_kind(self, kind: Kind) -> list[Entry]:
        return [entry for entry in self._by_uid.values() if entry.kind is kind]

    def _add(self, entry: Entry) -> None:
        self._by_uid[entry.uid] = entry
        self._by_key.setdefault(entry.key, {})[entry.uid] = entry

    def _remove(self, entry: Entry) -> None:
        del self._by_uid[entry.uid], self._by_key[entry.key][entry.uid]
        if not self._by_key[entry.key]:
            del self._by_key[entry.key]
