"""Digests and the cache of downloads."""

import shutil

import pytest

from tests.support.release import RELEASE, VOLUME, recorded
from tests.support.stores.fetching import contents, fetch

DIGESTS, DOWNLOADED = recorded("digests.json"), recorded("cache.json")


@pytest.mark.parametrize("path", DIGESTS)
def test_a_model_has_the_same_digest(path):
    assert fetch(VOLUME / path).digest == DIGESTS[path]


@pytest.mark.parametrize("uri", DOWNLOADED)
def test_the_cache_is_used_as_it_is_with_no_download(uri, cache, downloads):
    shutil.copytree(RELEASE / "cache", cache)

    files = fetch(uri)

    assert files.digest == DOWNLOADED[uri]
    assert files.root.is_relative_to(cache)
    assert downloads == []
    assert contents(cache) == contents(RELEASE / "cache")


def test_an_empty_cache_is_filled_with_the_same_entries(cache, downloads):
    assert {uri: fetch(uri).digest for uri in DOWNLOADED} == DOWNLOADED

    assert len(downloads) == 6
    assert contents(cache) == contents(RELEASE / "cache")
