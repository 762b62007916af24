"""From a TARGET to its models, in the one way that all commands share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modelet.cli.target import Target
from modelet.gate import add_replay, before_serving
from modelet.loading.sources import ModelSource, discover
from modelet.loading.versions.manager import ModelManager
from modelet.packages import install
from modelet.serving.catalog import Catalog
from modelet.storage import fetch
from modelet.storage.cache import Cache


def find_sources(target: Target, roots: Sequence[Path] = ()) -> list[ModelSource]:
    """`roots` has each model's files, if they were fetched already."""
    roots = roots or [*map(fetch, target.models)]
    packages = install(target.packages, Cache.of_user()) if target.packages else None
    return [
        # A file says all that is wanted, so only a bare model gets an adapter unasked.
        replace(
            source,
            suggests_adapter=target.is_bare,
            suggests_outputs=target.suggests_outputs,
            truncates=target.truncates,
            packages=packages,
        )
        for model, root in zip(target.models, roots, strict=True)
        for source in discover(target.name, model, root)
    ]


def load(target: Target, roots: Sequence[Path] = (), *, replays: bool = False) -> Catalog:
    """All that a server does before it listens. `spec.model.replay` is only for a verdict."""
    manager = ModelManager(
        gpu=target.gpu, pipelines=target.pipelines, before_serving=before_serving(target.tensorflow)
    )
    sources = find_sources(target, roots)
    require_replayed = add_replay(manager, sources if replays else (), target.tensorflow)
    manager.apply(sources)
    require_replayed()
    return manager.catalog
