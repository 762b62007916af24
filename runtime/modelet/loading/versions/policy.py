"""Which versions should be loaded, as a pure function of what is there and what has failed."""

from collections.abc import Collection

from modelet.spec.versions import Versions


def wanted(policy: Versions, *, present: Collection[int], broken: Collection[int]) -> set[int]:
    """A broken version gives its place among the latest to an older one."""
    return policy.choose(set(present).difference(broken))


def required(policy: Versions, *, labels_may_wait: bool) -> set[int]:
    """Versions that were asked for by number, which no other can stand in for."""
    return {*(policy.specific or ()), *(() if labels_may_wait else policy.labels.values())}


def default(policy: Versions, loaded: Collection[int]) -> int:
    """The one for callers that name none. A label, such as a canary's, never decides it."""
    return max(policy.specific or loaded)
