"""`spec.pipelines`: the service's models, joined in the pod."""

import re
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import Field, model_validator

from modelet.errors import listed
from modelet.spec.base import KEYED_BY_NAME, Schema, cel, refuse_repeats, requiring
from modelet.spec.checks import Check
from modelet.spec.model import URL_SAFE_RULE, ModelName
from modelet.spec.names import Name
from modelet.spec.versions import Version

REQUEST = "request"
_STEP_NAME = "[A-Za-z0-9_-]+"
_STEP_NAME_FORM = f"must be letters, digits, '-' and '_', and not '{REQUEST}'"
_SOURCE = f"^{_STEP_NAME}[.]."
_SOURCE_FORM = f"must be STEP.OUTPUT, or {REQUEST}.NAME for an input of the pipeline"


class Link(Schema):
    """A tensor, and where it comes from."""

    name: Name = Field(description="Its name.")
    source: Annotated[str, requiring(re.compile(_SOURCE, re.DOTALL).match, _SOURCE_FORM)] = Field(
        alias="from",
        json_schema_extra={"pattern": _SOURCE},
        description="STEP.OUTPUT for an output of a step. A step's input may also be request.NAME, "
        "which makes NAME an input of the pipeline.",
    )

    @property
    def step(self) -> str:
        """Or REQUEST."""
        return self.source.partition(".")[0]

    @property
    def tensor(self) -> str:
        return self.source.partition(".")[2]


class Step(Schema):
    """One call of a model. It runs as soon as its inputs are there."""

    name: Annotated[
        str, requiring(lambda n: re.fullmatch(_STEP_NAME, n) and n != REQUEST, _STEP_NAME_FORM)
    ] = Field(
        max_length=63,
        json_schema_extra=cel(
            (f"self.matches('^{_STEP_NAME}$') && self != '{REQUEST}'", _STEP_NAME_FORM)
        ),
        description="What other steps, errors, traces and metrics call it.",
    )
    model: Name = Field(description="One of the service's models, or another pipeline.")
    version: Version | None = Field(
        None, description="A version that the model serves. Default: its default one."
    )
    signature: Name | None = Field(
        None,
        description="Default: serving_default. It must be named if the model has an adapter, "
        "which a step does not run.",
    )
    inputs: list[Link] = Field(
        min_length=1,
        json_schema_extra=KEYED_BY_NAME,
        description="The signature's inputs. A table model takes its columns by name, or all of "
        "them as one tensor of any other name.",
    )


class Pipeline(Schema):
    """Models that are joined, and called as one."""

    name: ModelName = Field(json_schema_extra=URL_SAFE_RULE, description="Its name in URLs.")
    steps: list[Step] = Field(
        min_length=1,
        max_length=64,
        json_schema_extra=KEYED_BY_NAME,
        description="In any order. Those that do not need each other run side by side.",
    )
    outputs: list[Link] = Field(
        min_length=1, json_schema_extra=KEYED_BY_NAME, description="What callers get."
    )
    checks: list[Check] = Field(
        default_factory=list,
        max_length=256,
        json_schema_extra=KEYED_BY_NAME,
        description="Requests that it must answer rightly before it takes traffic, and before a "
        "polled version of a step does.",
    )

    @property
    def steps_in_order(self) -> list[Step]:
        """Each comes after those that it reads."""
        by_name = {step.name: step for step in self.steps}
        needs = {step.name: [link.step for link in step.inputs] for step in self.steps}
        return [by_name[name] for name in _in_order(needs, "steps")]

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [step.name for step in self.steps]
        refuse_repeats(names, among="steps")
        refuse_repeats((link.name for link in self.outputs), among="outputs")
        refuse_repeats((check.name for check in self.checks), among="checks")
        for step in self.steps:
            inputs = f"the inputs of step {step.name!r}"
            refuse_repeats((link.name for link in step.inputs), among=inputs)
            _require_sources(step.inputs, [*names, REQUEST], "input", f" of step {step.name!r}")
        _require_sources(self.outputs, names, "output", "")
        links = [*self.outputs, *(link for step in self.steps_in_order for link in step.inputs)]
        read = {link.step for link in links}
        if unused := [name for name in names if name not in read]:
            raise ValueError(
                f"nothing reads the step {listed(unused)}. Name one of its outputs in a 'from', or "
                "remove it"
            )
        return self


def pipelines_in_order(pipelines: Mapping[str, Pipeline]) -> list[str]:
    """Each comes after those that are its steps. Raises ValueError."""
    needs = {name: [step.model for step in each.steps] for name, each in pipelines.items()}
    return _in_order(needs, "pipelines")


def require_models(pipelines: Mapping[str, Pipeline], is_python: Mapping[str, bool]) -> None:
    """`is_python` has all the models of the service. Raises ValueError."""
    known = [*is_python, *pipelines]
    for name, pipeline in pipelines.items():
        for step in pipeline.steps:
            what = f"step {step.name!r} of pipeline {name!r} names the model {step.model!r}"
            if step.model not in known:
                raise ValueError(f"{what}, but the service has {listed(known)}")
            if is_python.get(step.model):
                raise ValueError(
                    f"{what}, which is Python and takes items, not tensors. Have it reach the "
                    "other models with self.call"
                )


def _require_sources(links: Iterable[Link], known: Sequence[str], side: str, whose: str) -> None:
    for link in links:
        if link.step not in known:
            raise ValueError(
                f"{side} {link.name!r}{whose} is from {link.source!r}, but must be from one of "
                f"{listed(known)}"
            )


def _in_order(needs: Mapping[str, Iterable[str]], kind: str) -> list[str]:
    try:
        return [name for name in TopologicalSorter(needs).static_order() if name in needs]
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise ValueError(f"the {kind} {cycle} feed each other, so none could start") from None
