"""gRPC's inference calls on a model that has been found. Warm-up makes the same ones."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest, Unsupported, listed, quoted, repeated
from modelet.lists import AnyList, LongList
from modelet.model import ParsedExample
from modelet.offload import PIECE_VALUES, collected, leave_loop, offload, slices, values_in
from modelet.protocols.answers import Scored
from modelet.protocols.protobuf import record
from modelet.protocols.tensorflow import adapted, input_dialect, tensors
from modelet.protocols.tensorflow.context import Features, with_context
from modelet.protocols.tensorflow.lookup import find_signature
from modelet.protos import message
from modelet.serving.examples import read_examples
from modelet.serving.model import ServedModel
from modelet.serving.results import USE_PREDICT, Classes
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature, method_name
from modelet.serving.version import ModelVersion
from modelet.spec.model import Method
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.spec.tensorflow import TensorflowServing
from modelet.tensors import Tensor

_TASK_METHODS: dict[str, Method] = {
    method_name("Classify"): "Classify",
    method_name("Regress"): "Regress",
}
# The options that cannot change what a whole request is answered with.
_HARMLESS_OPTIONS = {"client_id", "return_single_response"}
_QUICK_TENSORS = 256


async def predict(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> list[bytes]:
    """Each of these calls fills `reply`, and gives its long fields as they go on the wire."""
    name = request.model_spec.signature_name
    signature = find_signature(model, name, "Predict", settings, request.output_filter)
    _refuse_options(request)
    inputs = await offload(_read_inputs, signature, request.inputs)
    wanted = _wanted_outputs(signature, request.output_filter)
    outputs = await model.predict_only(signature, inputs, wanted)
    write_model_spec(model, signature.name, reply.model_spec)
    as_content, fields = settings.tensor_encoding == "Content", []
    for name, tensor in zip(wanted, outputs, strict=True):
        what = f"Output {name!r}"
        if tensor.size <= PIECE_VALUES and values_in(tensor) <= PIECE_VALUES:
            tensors.write(tensor, reply.outputs[name], as_content=as_content, what=what)
            continue
        value = await offload(partial(tensors.encode, tensor, as_content=as_content, what=what))
        entry = type(reply).OutputsEntry(key=name)
        named = [entry.SerializeToString(), *record(entry, "value", value)]
        fields += record(reply, "outputs", named)
    return fields


async def classify(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> list[bytes]:
    if adapted.goes_to_adapter(model, request.model_spec.signature_name):
        given = await offload(_read_features, request.input)
        results = await adapted.classify_features(model, *given)
        write_model_spec(model, DEFAULT_SIGNATURE, reply.model_spec)
        return record(reply, "result", await offload(_encode_scored, results))
    signature = find_signature(model, request.model_spec.signature_name, "Classify", settings)
    examples = await offload(_read_examples, signature, request.input)
    classes = await model.classify(signature, examples, input_dialect(model))
    write_model_spec(model, signature.name, reply.model_spec)
    return record(reply, "result", await offload(_encode_classes, classes))


async def regress(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> list[bytes]:
    signature = find_signature(model, request.model_spec.signature_name, "Regress", settings)
    examples = await offload(_read_examples, signature, request.input)
    values = await model.regress(signature, examples, input_dialect(model))
    write_model_spec(model, signature.name, reply.model_spec)
    return record(reply, "result", await offload(_encode_values, values))


async def multi_inference(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> list[bytes]:
    tasks = await offload(_read_tasks, model, request.tasks, settings)
    readers = [
        model.classification(signature) if method == "Classify" else model.regression(signature)
        for method, signature in tasks
    ]
    signatures = [signature for _, signature in tasks]
    runs, fields = await _run_tasks(model, signatures, request.input), []
    for signature, reader in zip(signatures, readers, strict=True):
        inputs, outputs = runs[signature.name]
        answer: Any = await offload(reader.read, outputs, len(_listed_examples(request.input)))
        await model.require_rows(signature, inputs, outputs, remedy=USE_PREDICT, only=reader.reads)
        result = message("tensorflow.serving.InferenceResult")()
        write_model_spec(model, signature.name, result.model_spec)
        if isinstance(answer, Classes):
            own = record(result, "classification_result", await offload(_encode_classes, answer))
        else:
            own = record(result, "regression_result", await offload(_encode_values, answer))
        fields += record(reply, "results", [result.SerializeToString(), *own])
    return fields


def write_model_spec(model: ServedModel, signature_name: str, spec: Any) -> None:
    spec.name = model.name
    spec.version.value = model.version
    spec.signature_name = signature_name


def _refuse_options(request: Any) -> None:
    for group in ("predict_streamed_options", "request_options"):
        for field, value in getattr(request, group).ListFields():
            if value and field.name not in _HARMLESS_OPTIONS:
                raise Unsupported(f"{group}.{field.name} is not supported. Leave it unset.")


def _read_inputs(signature: Signature, protos: Any) -> list[Tensor]:
    if signature.table and signature.table.hides_inputs:
        if len(protos) > _QUICK_TENSORS:
            leave_loop()
        given = {name: tensors.read_any(protos[name], name) for name in protos}
        return signature.table.read_tensors(given)
    signature.refuse_unknown(protos, where="The request")
    given = signature.stored_defaults()
    for entry in signature.inputs:
        if entry.name in protos:
            tensor = tensors.read(protos[entry.name], entry.spec, what=entry.title)
            given[entry.name] = entry.fit(tensor)
    return signature.complete(given)


def _wanted_outputs(signature: Signature, names: Sequence[str]) -> list[str]:
    if unknown := [name for name in names if name not in signature.outputs]:
        raise InvalidRequest(
            f"output_filter has {listed(unknown)}, but the outputs of signature "
            f"{signature.name!r} are {listed(signature.outputs)}."
        )
    if twice := repeated(names):
        raise InvalidRequest(f"output_filter has {listed(twice)} more than once.")
    return list(names or signature.outputs)


def _read_tasks(
    model: ServedModel, tasks: Sequence[Any], settings: TensorflowServing
) -> list[tuple[Method, Signature]]:
    if len(names := sorted({task.model_spec.name for task in tasks})) > 1:
        raise InvalidRequest(f"All tasks must name the same model, but they name {listed(names)}.")
    read = []
    for index, task in enumerate(tasks):
        method = _TASK_METHODS.get(task.method_name)
        if method is None:
            raise Unsupported(
                f"tasks[{index}].method_name must be {' or '.join(_TASK_METHODS)}, "
                f"but is {quoted(task.method_name)}."
            )
        read.append(
            (method, find_signature(model, task.model_spec.signature_name, method, settings))
        )
    if twice := repeated(signature.name for _, signature in read):
        raise InvalidRequest(f"The signature {listed(twice)} is in more than one task.")
    return read


async def _run_tasks(
    model: ServedModel, signatures: Sequence[Signature], given: Any
) -> dict[str, tuple[Tensors, Tensors]]:
    """Each one's inputs and outputs. The stored ones share a run, and so the nodes they share."""

    def read(signature: Signature) -> Tensors:
        return read_examples(signature, _read_examples(signature, given), input_dialect(model))

    runs: dict[str, tuple[Tensors, Tensors]] = {}
    if len(stored := [each for each in signatures if each.stored]) > 1:
        inputs = await offload(read, stored[0])
        assert isinstance(model, ModelVersion)  # Only a SavedModel stores signatures.
        together = await model.predict_together(stored, inputs)
        runs = {each.name: (inputs, result) for each, result in zip(stored, together, strict=True)}
    for each in signatures:
        if each.name not in runs:
            inputs = await offload(read, each)
            runs[each.name] = inputs, await model.predict(each, inputs)
    return runs


def _encode_classes(classes: Classes) -> list[bytes]:
    return collected(
        _classifications(classes.names(part), _as_float32(classes.scores[part]))
        for part in slices(len(classes.scores), classes.values)
    )


def _encode_scored(results: Sequence[Scored]) -> list[bytes]:
    return collected(
        _classifications(
            ([label for label, _ in scored] for scored in results[part]),
            (_as_float32([score for _, score in scored]) for scored in results[part]),
        )
        for part in slices(len(results), 2 * sum(map(len, results)))
    )


def _classifications(names: Iterable[Sequence[str]], table: Iterable[list[float]]) -> bytes:
    result = message("tensorflow.serving.ClassificationResult")()
    for labels, scores in zip(names, table, strict=True):
        add = result.classifications.add().classes.add
        for label, score in zip(labels, scores, strict=True):
            add(label=label, score=score)
    return bytes(result.SerializeToString())


def _encode_values(values: Tensor) -> list[bytes]:
    return collected(_regressions(values[part]) for part in slices(len(values), len(values)))


def _regressions(values: Tensor) -> bytes:
    result = message("tensorflow.serving.RegressionResult")()
    for value in _as_float32(values):
        result.regressions.add(value=value)
    return bytes(result.SerializeToString())


def _as_float32(values: Tensor | Sequence[Any]) -> Any:
    """As nested lists. Protobuf would turn what a `float` field cannot hold into infinity."""
    try:
        with np.errstate(over="raise"):
            return np.asarray(values, np.float32).tolist()
    except (FloatingPointError, OverflowError) as error:
        raise InvalidRequest(
            "The answer has a number that is too large for float32, which is all that gRPC's "
            f"Classify and Regress can carry. {USE_PREDICT}"
        ) from error


def _listed_examples(given: Any) -> Any:
    return given.example_list.examples or given.example_list_with_context.examples


def _read_examples(signature: Signature, given: Any) -> AnyList:
    if signature.parsed is None:
        return with_context(signature, *_read_features(given))
    examples, context = _examples_and_context(given)
    # Protobuf merges messages that follow each other, and the later one's features win.
    prefix = context.SerializeToString()
    take(len(prefix))
    return LongList(
        len(examples),
        lambda: ([_as_bytes(prefix + example.SerializeToString())] for example in examples),
    )


def _read_features(given: Any) -> tuple[Features, AnyList]:
    examples, context = _examples_and_context(given)
    return _features(context), LongList(len(examples), partial(_in_pieces, examples))


def _in_pieces(examples: Any) -> Iterator[list[Features]]:
    piece, values = [], 0
    for example in examples:
        piece.append(features := _features(example))
        values += 1 + sum(len(each) + 1 for each in features.values())
        if values > PIECE_VALUES:
            leave_loop()
            yield piece
            piece, values = [], 0
    if piece:
        yield piece


def _examples_and_context(given: Any) -> tuple[Any, Any]:
    examples = _listed_examples(given)
    if not examples:
        raise InvalidRequest(
            "The input is empty. Put examples in example_list or example_list_with_context."
        )
    return examples, given.example_list_with_context.context


def _as_bytes(serialised: bytes) -> ParsedExample:
    """With no features spelled out, since only the model's own parser reads them."""
    example = ParsedExample()
    example.serialised = serialised
    return example


def _features(example: Any) -> Features:
    return {
        name: _values(getattr(feature, kind).value) if (kind := feature.WhichOneof("kind")) else []
        for name, feature in example.features.feature.items()
    }


def _values(field: Any) -> AnyList:
    if (count := len(field)) <= PIECE_VALUES:
        return list(field)
    return LongList(count, lambda: (field[part] for part in slices(count, count)))
