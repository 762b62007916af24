"""Which of a bucket's versions a pod's init container fetches, as its server cannot fetch more.

Off the cluster, and for a model that polls, a version is downloaded when it is first wanted.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from modelet.errors import FetchFailed, StoreUnreachable
from modelet.loading.sources import ModelSource

if TYPE_CHECKING:
    from modelet.storage.stores.buckets.versions import BucketVersions

logger = logging.getLogger(__name__)


def stage_chosen(sources: Sequence[ModelSource]) -> None:
    """The fetch knew neither the pin nor a config.pbtxt, and either may choose other versions."""
    for source, bucket in _in_buckets(sources):
        for version in source.policy.choose(source.list_versions()):
            bucket.stage(version)


def may_fall_back(sources: Sequence[ModelSource]) -> bool:
    return any(_fallbacks(source) for source, _ in _in_buckets(sources))


def oldest_needed(
    sources: Sequence[ModelSource], passed: Collection[tuple[str, int]], *, is_unsure: bool
) -> dict[str, int]:
    """How far each model may have to fall back, given the versions that `passed` a trial load.

    The trial has no GPU and runs no code of the user's. Where that matters, there is a spare.
    """
    oldest = {}
    for source, _ in _in_buckets(sources):
        fallbacks = _fallbacks(source)
        depth = max(
            (n for n, each in enumerate(fallbacks, 1) if (source.name, each) in passed), default=0
        )
        if is_unsure or source.spec.runs_code:
            depth += 1
        if needed := fallbacks[:depth]:
            oldest[source.name] = needed[-1]
    return oldest


def stage_fallbacks(sources: Sequence[ModelSource], oldest: Mapping[str, int]) -> None:
    """With the broken ones in between, so that the server can say what is wrong with them."""
    for source, bucket in _in_buckets(sources):
        for version in _fallbacks(source) if source.name in oldest else ():
            try:
                bucket.stage(version)
            except StoreUnreachable:
                raise
            except FetchFailed as error:  # It may never be needed, and old objects get archived.
                logger.warning("Going on without %r version %d. %s", source.name, version, error)
            if version <= oldest[source.name]:
                break


def keep_to_staged(sources: Sequence[ModelSource]) -> None:
    """In the server, where a client with no credentials would go looking for the node's."""
    for _, bucket in _in_buckets(sources):
        bucket.is_out_of_reach = True


def _in_buckets(sources: Sequence[ModelSource]) -> Iterator[tuple[ModelSource, "BucketVersions"]]:
    return ((each, each.bucket) for each in sources if each.bucket and not each.spec.polls_bucket)


def _fallbacks(source: ModelSource) -> list[int]:
    """The versions that would stand in for broken ones, in that order."""
    if source.policy.specific:
        return []
    present = source.list_versions()
    return sorted(present - source.policy.choose(present), reverse=True)
