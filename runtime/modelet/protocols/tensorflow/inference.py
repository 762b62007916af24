"""gRPC's inference calls on a model that has been found. Warm-up makes the same ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modelet.errors import InvalidRequest, Unsupported, listed, quoted, repeated
from modelet.model import Example, ParsedExample
from modelet.protocols.tensorflow import adapted, check_context, input_dialect, tensors
from modelet.protocols.tensorflow.context import Features, with_context
from modelet.protocols.tensorflow.lookup import find_signature
from modelet.serving.examples import read_examples
from modelet.serving.model import ServedModel
from modelet.serving.results import USE_PREDICT, Classes
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import DEFAULT_SIGNATURE, Signature, method_name
from modelet.spec.model import Method
from modelet.spec.tensorflow import TensorflowServing
from modelet.tensors import Tensor

_TASK_METHODS: dict[str, Method] = {
    method_name("Classify"): "Classify",
    method_name("Regress"): "Regress",
}
# The options that cannot change what a whole request is answered with.
_HARMLESS_OPTIONS = {"client_id", "return_single_response"}


async def predict(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    name = request.model_spec.signature_name
    signature = find_signature(model, name, "Predict", settings, request.output_filter)
    _refuse_options(request)
    inputs = _read_inputs(signature, request.inputs)
    wanted = _wanted_outputs(signature, request.output_filter)
    outputs = await model.predict_only(signature, inputs, wanted)
    as_content = settings.tensor_encoding == "Content"
    for name, tensor in zip(wanted, outputs, strict=True):
        what = f"Output {name!r}"
        tensors.write(tensor, reply.outputs[name], as_content=as_content, what=what)
    write_model_spec(model, signature.name, reply.model_spec)


async def classify(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    if adapted.goes_to_adapter(model, request.model_spec.signature_name):
        for scored in await adapted.classify_features(model, *_read_features(request.input)):
            add = reply.result.classifications.add().classes.add
            scores = _as_float32([score for _, score in scored])
            for (label, _), score in zip(scored, scores, strict=True):
                add(label=label, score=score)
        write_model_spec(model, DEFAULT_SIGNATURE, reply.model_spec)
        return
    signature = find_signature(model, request.model_spec.signature_name, "Classify", settings)
    examples = _read_examples(signature, request.input)
    _write_classes(await model.classify(signature, examples, input_dialect(model)), reply.result)
    write_model_spec(model, signature.name, reply.model_spec)


async def regress(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    signature = find_signature(model, request.model_spec.signature_name, "Regress", settings)
    examples = _read_examples(signature, request.input)
    _write_values(await model.regress(signature, examples, input_dialect(model)), reply.result)
    write_model_spec(model, signature.name, reply.model_spec)


async def multi_inference(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    tasks = _read_tasks(model, request.tasks, settings)
    readers = [
        model.classification(signature) if method == "Classify" else model.regression(signature)
        for method, signature in tasks
    ]
    signatures = [signature for _, signature in tasks]
    runs = await _run_tasks(model, signatures, request.input)
    for signature, reader in zip(signatures, readers, strict=True):
        result = reply.results.add()
        inputs, outputs = runs[signature.name]
        answer = reader.read(outputs, len(_listed_examples(request.input)))
        await model.require_rows(signature, inputs, outputs, remedy=USE_PREDICT, only=reader.reads)
        if isinstance(answer, Classes):
            _write_classes(answer, result.classification_result)
        else:
            _write_values(answer, result.regression_result)
        write_model_spec(model, signature.name, result.model_spec)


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
    signature.refuse_unknown(protos, where="The request")
    given, filler = signature.stored_defaults(), tensors.Filler()
    for entry in signature.inputs:
        if entry.name in protos:
            tensor = tensors.read(protos[entry.name], entry.spec, what=entry.title, filler=filler)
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
    runs: dict[str, tuple[Tensors, Tensors]] = {}
    if len(stored := [each for each in signatures if each.stored]) > 1:
        inputs = read_examples(stored[0], _read_examples(stored[0], given), input_dialect(model))
        together = await model.predict_together(stored, inputs)
        runs = {each.name: (inputs, result) for each, result in zip(stored, together, strict=True)}
    for each in signatures:
        if each.name not in runs:
            inputs = read_examples(each, _read_examples(each, given), input_dialect(model))
            runs[each.name] = inputs, await model.predict(each, inputs)
    return runs


def _write_classes(classes: Classes, result: Any) -> None:
    for labels, scores in zip(classes.labels, _as_float32(classes.scores), strict=True):
        add = result.classifications.add().classes.add
        for label, score in zip(labels, scores, strict=True):
            add(label=label, score=score)


def _write_values(values: Tensor, result: Any) -> None:
    for value in _as_float32(values):
        result.regressions.add(value=value)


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


def _read_examples(signature: Signature, given: Any) -> Sequence[Example]:
    if not signature.stored:
        return with_context(signature, *_read_features(given))
    examples, context = _examples_and_context(given)
    # Protobuf merges messages that follow each other, and the later one's features win.
    prefix = context.SerializeToString()
    return [_as_bytes(prefix + example.SerializeToString()) for example in examples]


def _read_features(given: Any) -> tuple[Features, list[Features]]:
    examples, context = _examples_and_context(given)
    return _features(context), list(map(_features, examples))


def _examples_and_context(given: Any) -> tuple[Any, Any]:
    examples = _listed_examples(given)
    if not examples:
        raise InvalidRequest(
            "The input is empty. Put examples in example_list or example_list_with_context."
        )
    context = given.example_list_with_context.context
    check_context(context.ByteSize(), len(examples))
    return examples, context


def _as_bytes(serialised: bytes) -> ParsedExample:
    """With no features spelled out, since only the model's own parser reads them."""
    example = ParsedExample()
    example.serialised = serialised
    return example


def _features(example: Any) -> dict[str, list[Any]]:
    return {
        name: list(getattr(feature, kind).value) if (kind := feature.WhichOneof("kind")) else []
        for name, feature in example.features.feature.items()
    }
