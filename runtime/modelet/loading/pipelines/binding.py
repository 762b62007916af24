"""Joins a pipeline's steps to loaded versions, or says which two ends do not fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from modelet.errors import InvalidSignature, InvalidSpec, RequestError, listed, prefixed
from modelet.loading.pipelines.inputs import (
    ColumnInputs,
    TensorInputs,
    described,
    moved_column,
    renamed,
    shared_input,
)
from modelet.loading.pipelines.sources import PipelineSource
from modelet.loading.pipelines.table import Views, with_steps_table
from modelet.model import Runner
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import (
    BoundStep,
    PipelineRunner,
    ServedPipeline,
    StepLeases,
    step_title,
)
from modelet.serving.results import Classification, Regression
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.signature import Input, Signature, method_name
from modelet.serving.triton.config import TritonConfig
from modelet.serving.triton.shapes import Reshaped, views
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.spec.pipeline import REQUEST, Link, Step
from modelet.tensors import TensorSpec


@dataclass(frozen=True, eq=False)
class _Call:
    """A step whose signature has been found, and has the inputs that the step names."""

    step: Step
    model: ServedModel
    signature: Signature
    inputs: TensorInputs | ColumnInputs

    @property
    def title(self) -> str:
        return step_title(self.step, self.model)

    def input_title(self, position: int) -> str:
        return f"input {self.step.inputs[position].name!r} of {self.title}"


def bind_pipeline(source: PipelineSource, models: Sequence[ServedModel]) -> ServedPipeline:
    """`models` has one for each of `source.steps`. Raises a StartupError."""
    config, links = source.info.triton, source.spec.outputs
    with prefixed(f"In pipeline {source.name!r}, ", InvalidSignature):
        pairs = list(zip(source.steps, models, strict=True))
        if not config:  # An ensemble's steps are known to mean tensors, and can name no signature.
            _refuse_skipped_adapters(pairs)
        calls = {step.name: _call(step, model) for step, model in pairs}
        inputs = _pipeline_inputs(calls, config)
        for call in calls.values():
            _require_fit(call, calls)
        outputs = {e.name: _output(e, calls, f"its output {e.name!r}") for e in links}
    slots = {f"{REQUEST}.{name}": slot for slot, name in enumerate(inputs)}
    steps = [_bind_step(call, slots) for call in calls.values()]
    runner = PipelineRunner(
        source.name,
        steps,
        [entry.spec for entry in inputs.values()],
        [(slots[link.source], replace(outputs[link.name], name=link.name)) for link in links],
    )
    _refuse_checks_on_state(source, runner)
    runner.value_sized = _value_sized(calls, links)
    shown: Runner = runner
    if config:
        _require_as_listed(config, calls, inputs, links, outputs)
        shown = Reshaped(runner, config, inputs, outputs)
    signature = Signature(
        name=DEFAULT_SIGNATURE,
        method_name=method_name("Predict"),
        inputs=tuple(
            replace(e, spec=s) for e, s in zip(inputs.values(), shown.inputs, strict=True)
        ),
        outputs=dict(zip(outputs, shown.outputs, strict=True)),
        batcher=_batcher(shown, calls.values(), inputs),
        classification=_classification(calls, links),
        regression=_regression(calls, links),
        parsed=_parsed(calls, inputs),
    )
    signature = with_steps_table(signature, {} if config else _column_views(calls, inputs))
    return ServedPipeline(
        source=source.info,
        version=source.version,
        signatures={DEFAULT_SIGNATURE: signature},
        ordered=signature,
        leases=StepLeases(models),
        spec=source.spec,
        runner=runner,
        rebind=partial(bind_pipeline, source),
    )


def _refuse_skipped_adapters(pairs: Sequence[tuple[Step, ServedModel]]) -> None:
    """Values that an adapter would have scaled or normalised fit just as well without it."""
    for step, model in pairs:
        if model.source.spec.adapter and not step.signature:
            raise InvalidSignature(
                f"{step_title(step, model)} would skip its model's adapter, as a step passes "
                "tensors. To run the adapter, use call in Python. To do without it, set the step's "
                f"signature to {model.source.main_signature!r}."
            )


def _call(step: Step, model: ServedModel) -> _Call:
    title, names = step_title(step, model), [link.name for link in step.inputs]
    with prefixed(f"{title} cannot be called. ", InvalidSignature, RequestError):
        signature = model.signature(step.signature or model.source.main_signature)
    with prefixed(f"{title} ", InvalidSignature):
        table = signature.table
        # A pipeline's table may have graphs' inputs too, for which nothing is converted.
        if table and table.hides_inputs and not any(each.is_node for each in table.columns):
            return _Call(step, model, signature, ColumnInputs(table, names))
        return _Call(step, model, signature, TensorInputs(signature, names))


def _readers(calls: Mapping[str, _Call], name: str) -> list[tuple[_Call, int]]:
    """Of an input of the pipeline."""
    return [
        (call, position)
        for call in calls.values()
        for position, link in enumerate(call.step.inputs)
        if (link.step, link.tensor) == (REQUEST, name)
    ]


def _pipeline_inputs(calls: Mapping[str, _Call], config: TritonConfig | None) -> dict[str, Input]:
    used = (e.tensor for call in calls.values() for e in call.step.inputs if e.step == REQUEST)
    inputs = {}
    for name in config.inputs if config else dict.fromkeys(used):
        inputs[name] = _shared_by(_readers(calls, name), name)
        if config and not config.inputs[name].optional:
            inputs[name] = replace(inputs[name], default=None, default_is_stored=False)
        elif config and inputs[name].default is None:
            raise InvalidSignature(
                f"the input {name!r} is optional, but its steps have no one value for when it is "
                f"left out. Remove optional from {config.title}."
            )
    return inputs


def _shared_by(readers: Sequence[tuple[_Call, int]], name: str) -> Input:
    wanted = {}
    for call, position in readers:
        with prefixed(f"{call.title} ", InvalidSignature):
            wanted[call, position] = renamed(call.inputs.for_callers(position), name)

    def precedence(reader: tuple[_Call, int]) -> tuple[bool, int, bool]:
        """A table model reads any numbers, so a graph decides the type, or else the widest does."""
        dtype = wanted[reader].spec.dtype
        return isinstance(reader[0].inputs, ColumnInputs), -dtype.itemsize, dtype.kind != "f"

    first, *others = sorted(readers, key=precedence)
    shared = wanted[first]
    for call, position in others:
        entry = wanted[call, position]
        if isinstance(call.inputs, ColumnInputs) and call.inputs.takes(position, shared.spec):
            entry = replace(entry, spec=replace(entry.spec, dtype=shared.spec.dtype))
        if (both := shared_input(shared, entry)) is None:
            raise InvalidSignature(
                f"{REQUEST}.{name} feeds {first[0].input_title(first[1])}, which is "
                f"{described(shared)}, and {call.input_title(position)}, which is "
                f"{described(entry)}. Give each a name of its own."
            )
        shared = both
    return shared


def _column_views(calls: Mapping[str, _Call], inputs: Collection[str]) -> dict[str, Views]:
    found: dict[str, Views] = {}
    for name in inputs:
        readers = [(call.inputs, position) for call, position in _readers(calls, name)]
        views = [each.columns[at] for each, at in readers if isinstance(each, ColumnInputs)]
        if len(views) == len(readers):
            found[name] = views
    return found


def _output(link: Link, calls: Mapping[str, _Call], reader: str) -> TensorSpec:
    call = calls[link.step]
    if link.tensor not in call.signature.outputs:
        raise InvalidSignature(
            f"{reader} is from {link.source!r}, but signature {call.signature.name!r} of "
            f"{call.title} gives {listed(call.signature.outputs)}."
        )
    return call.signature.outputs[link.tensor]


def _require_fit(call: _Call, calls: Mapping[str, _Call]) -> None:
    for position, link in enumerate(call.step.inputs):
        if link.step == REQUEST:
            continue
        given = _output(link, calls, call.input_title(position))
        if not call.inputs.takes(position, given):
            raise InvalidSignature(
                f"output {link.tensor!r} of {calls[link.step].title} is {given}, but "
                f"{call.input_title(position)} must be {call.inputs.entries[position].spec}. "
                "Nothing is converted between steps, so export one of the models again."
            )
        if moved := moved_column(given, call.inputs.entries[position]):
            name, here, there = moved
            raise InvalidSignature(
                f"output {link.tensor!r} of {calls[link.step].title} has {name!r} as its column "
                f"{here}, but {call.input_title(position)} has it as column {there}. Train both "
                "with the columns in one order."
            )


def _require_as_listed(
    config: TritonConfig,
    calls: Mapping[str, _Call],
    inputs: Mapping[str, Input],
    links: Sequence[Link],
    outputs: Mapping[str, TensorSpec],
) -> None:
    """`Reshaped` would refuse the same, without saying which step is at the other end."""
    ends = [
        ("input", name, entry.spec, config.inputs, _readers(calls, name)[0][0])
        for name, entry in inputs.items()
    ]
    ends += [("output", e.name, outputs[e.name], config.outputs, calls[e.step]) for e in links]
    for side, name, spec, entries, call in ends:
        try:
            views(side, [name], [spec], entries, config)
        except InvalidSpec as error:
            raise InvalidSpec(f"{error} That is {call.title}.") from error


def _refuse_checks_on_state(source: PipelineSource, runner: PipelineRunner) -> None:
    if source.info.spec.checks and runner.has_state and any(map(_is_polled, runner.steps)):
        raise InvalidSpec(
            f"Pipeline {source.name!r} has a model with state, which its checks would change for "
            "callers whenever a polled version is tried. Remove the checks, or pollSeconds."
        )


def _is_polled(step: BoundStep) -> bool:
    if isinstance(step.model, ServedPipeline):
        return any(map(_is_polled, step.model.steps))
    return bool(step.model.source.policy.poll_seconds)


def _bind_step(call: _Call, slots: dict[str, int]) -> BoundStep:
    """Gives its outputs the next slots."""
    first, step = len(slots), call.step
    slots |= {f"{step.name}.{n}": slot for slot, n in enumerate(call.signature.outputs, first)}
    reads = tuple(slots[link.source] for link in step.inputs)
    writes = slice(first, len(slots))
    arrange, is_table = call.inputs.arrange, isinstance(call.inputs, ColumnInputs)
    return BoundStep(step, call.model, call.signature, reads, writes, arrange, is_table)


def _keeps_rows(call: _Call, inputs: Mapping[str, Input]) -> bool:
    """Whether its outputs have the request's rows first, provided that earlier steps' have."""
    return call.signature.batcher.rows_come_first and all(
        entry.spec.has_rows == (link.step != REQUEST or inputs[link.tensor].spec.has_rows)
        for link, entry in zip(call.step.inputs, call.inputs.entries, strict=True)
    )


def _batcher(runner: Runner, calls: Collection[_Call], inputs: Mapping[str, Input]) -> Batcher:
    """It never runs a batch. Protocols ask it where the rows are, and which may go together."""
    batcher = Batcher(runner)
    batcher.rows_come_first &= all(_keeps_rows(call, inputs) for call in calls)
    if not batcher.rows_come_first or any(e.model.why_not_merged(e.signature) for e in calls):
        batcher.why_not_merged = "A step may not keep rows apart"
    return batcher


def _value_sized(calls: Mapping[str, _Call], outputs: Sequence[Link]) -> dict[int, str]:
    """Whatever is computed from an output whose length follows the values may do so too."""
    causes: dict[str, str] = {}
    for name, call in calls.items():
        inherited = next((causes[e.source] for e in call.step.inputs if e.source in causes), None)
        for position, output in enumerate(call.signature.outputs):
            if cause := inherited or call.signature.batcher.runner.value_sized.get(position):
                causes[f"{name}.{output}"] = cause
    return {at: causes[link.source] for at, link in enumerate(outputs) if link.source in causes}


def _parsed(calls: Mapping[str, _Call], inputs: Collection[str]) -> list[TensorSpec] | None:
    """Its examples are serialised if its one input only feeds signatures that parse them."""
    readers = [call.signature for name in inputs for call, _ in _readers(calls, name)]
    if len(inputs) > 1 or not all(each.parsed and len(each.inputs) == 1 for each in readers):
        return None
    return [*{feature.name: feature for each in readers for feature in each.parsed or ()}.values()]


def _passed_on(call: _Call, outputs: Sequence[Link]) -> dict[int | None, int | None]:
    """For each position among a step's outputs, that among the pipeline's, if it has one."""
    own = list(call.signature.outputs)
    found = ((own.index(e.tensor), at) for at, e in enumerate(outputs) if e.step == call.step.name)
    return dict([(None, None), *found])


def _classification(calls: Mapping[str, _Call], outputs: Sequence[Link]) -> Classification | str:
    found = []
    for call in calls.values():
        own, places = call.signature.classification, _passed_on(call, outputs)
        if not isinstance(own, str) and not own.signature and places.keys() >= set(own.reads):
            columns = tuple(places[each] or 0 for each in own.columns)
            found.append(
                replace(
                    own, scores=places[own.scores], classes=places[own.classes], columns=columns
                )
            )
    return found[0] if len(found) == 1 else "the scores of exactly one step that classifies"


def _regression(calls: Mapping[str, _Call], outputs: Sequence[Link]) -> Regression | str:
    found = [
        Regression(position)
        for call in calls.values()
        if not isinstance(own := call.signature.regression, str)
        and (position := _passed_on(call, outputs).get(own.output)) is not None
    ]
    return found[0] if len(found) == 1 else "the value of exactly one step that regresses"
