"""A server's pipelines, from `spec.pipelines` and from Triton's ensembles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from modelet.errors import InvalidSpec, VersionNotFound
from modelet.loading.sources import ModelSource
from modelet.serving.catalog import Entry
from modelet.serving.model import ServedModel
from modelet.serving.source import SourceInfo
from modelet.spec.model import Model
from modelet.spec.pipeline import Pipeline, Step, pipelines_in_order, require_models


@dataclass(frozen=True)
class PipelineSource:
    spec: Pipeline
    info: SourceInfo
    """What it has in common with a model: a name, checks, and any `config.pbtxt`."""
    version: int = 1

    @property
    def name(self) -> str:
        return self.info.name

    @cached_property
    def steps(self) -> list[Step]:
        return self.spec.steps_in_order

    def find_steps(self, entries: Mapping[str, Entry]) -> list[ServedModel]:
        """The version that each of `steps` would run."""
        return [self._find(step, entries[step.model]) for step in self.steps]

    def _find(self, step: Step, entry: Entry) -> ServedModel:
        version = entry.default if step.version is None else step.version
        if version is None or version not in entry.loaded:
            raise VersionNotFound(
                f"In pipeline {self.name!r}, step {step.name!r} needs version {version} of model "
                f"{step.model!r}, whose version policy would serve {sorted(entry.loaded)}. Change "
                "one of the two. In a config.pbtxt, model_version: -1 means the default version."
            )
        return entry.loaded[version]


def pipeline_sources(
    declared: Sequence[Pipeline], sources: Sequence[ModelSource]
) -> list[PipelineSource]:
    """Each comes after those that are its steps. Nothing has to be loaded for this."""
    found = {each.name: _of_ensemble(each) for each in sources if each.is_ensemble}
    found |= {each.name: _of_declared(each) for each in declared}
    specs = {name: each.spec for name, each in found.items()}
    try:
        require_models(
            specs,
            {each.name: bool(each.spec.entrypoint) for each in sources if not each.is_ensemble},
        )
        return [found[name] for name in pipelines_in_order(specs)]
    except ValueError as error:
        raise InvalidSpec(f"A pipeline cannot serve: {error}.") from error


def _of_declared(pipeline: Pipeline) -> PipelineSource:
    spec = Model(uri=".", checks=pipeline.checks)
    return PipelineSource(pipeline, SourceInfo(pipeline.name, spec, Path(), versioned=False))


def _of_ensemble(source: ModelSource) -> PipelineSource:
    """Its version folders are empty, so buckets and git tend to lose them."""
    assert source.triton and source.triton.pipeline
    chosen = source.policy.choose(source.list_versions())
    return PipelineSource(source.triton.pipeline, source, max(chosen, default=1))
