"""gRPC's inference calls on a model that has been found. Warm-up makes the same ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from modelet.backends.base import Example, ParsedExample, Tensor
from modelet.errors import InvalidRequest, Unsupported, listed, quoted
from modelet.protocols.tensorflow import DIALECT, tensors
from modelet.protocols.tensorflow.limits import check_context
from modelet.protocols.tensorflow.lookup import find_signature
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature, method_name
from modelet.spec.model import Method
from modelet.spec.tensorflow import TensorflowServing

_TASK_METHODS: dict[str, Method] = {
    method_name("Classify"): "Classify",
    method_name("Regress"): "Regress",
}
# The options that cannot change what a whole request is answered with.
_HARMLESS_OPTIONS = {"client_id", "return_single_response"}


async def predict(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    signature = find_signature(model, request.model_spec.signature_name, "Predict", settings)
    _refuse_options(request)
    inputs = _read_inputs(signature, request.inputs)
    wanted = _wanted_outputs(signature, request.output_filter)
    outputs = dict(zip(signature.outputs, await model.predict(signature, inputs), strict=True))
    as_content = settings.tensor_encoding == "Content"
    for name in wanted:
        what = f"Output {name!r}"
        tensors.write(outputs[name], reply.outputs[name], as_content=as_content, what=what)
    write_model_spec(model, signature.name, reply.model_spec)


async def classify(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    signature = find_signature(model, request.model_spec.signature_name, "Classify", settings)
    await _classify(model, signature, request.input, reply.result)
    write_model_spec(model, signature.name, reply.model_spec)


async def regress(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    signature = find_signature(model, request.model_spec.signature_name, "Regress", settings)
    await _regress(model, signature, request.input, reply.result)
    write_model_spec(model, signature.name, reply.model_spec)


async def multi_inference(
    model: ServedModel, request: Any, reply: Any, settings: TensorflowServing
) -> None:
    for method, signature in _read_tasks(model, request.tasks, settings):
        result = reply.results.add()
        if method == "Classify":
            await _classify(model, signature, request.input, result.classification_result)
        else:
            await _regress(model, signature, request.input, result.regression_result)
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
    defaults = signature.own.defaults if signature.own else {}
    given = {}
    for entry in signature.inputs:
        if entry.name in protos:
            tensor = tensors.read(protos[entry.name], entry.spec, what=entry.title)
            given[entry.name] = entry.fit(tensor)
        elif entry.name in defaults:
            given[entry.name] = defaults[entry.name]
    return signature.complete(given)


def _wanted_outputs(signature: Signature, names: Sequence[str]) -> Iterable[str]:
    if unknown := [name for name in names if name not in signature.outputs]:
        raise InvalidRequest(
            f"output_filter has {listed(unknown)}, but the outputs of signature "
            f"{signature.name!r} are {listed(signature.outputs)}."
        )
    if repeated := _repeated(names):
        raise InvalidRequest(f"output_filter has {listed(repeated)} more than once.")
    return names or signature.outputs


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
    if repeated := _repeated(signature.name for _, signature in read):
        raise InvalidRequest(f"The signature {listed(repeated)} is in more than one task.")
    return read


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


async def _classify(model: ServedModel, signature: Signature, given: Any, result: Any) -> None:
    classes = await model.classify(signature, _read_examples(signature, given), DIALECT)
    for labels, scores in zip(classes.labels, classes.scores.tolist(), strict=True):
        add = result.classifications.add().classes.add
        for label, score in zip(labels, scores, strict=True):
            add(label=label, score=score)


async def _regress(model: ServedModel, signature: Signature, given: Any, result: Any) -> None:
    values = await model.regress(signature, _read_examples(signature, given), DIALECT)
    for value in values.tolist():
        result.regressions.add(value=value)


def _read_examples(signature: Signature, given: Any) -> Sequence[Example]:
    examples = given.example_list.examples or given.example_list_with_context.examples
    if not examples:
        raise InvalidRequest(
            "The input is empty. Put examples in example_list or example_list_with_context."
        )
    context = given.example_list_with_context.context
    check_context(context.ByteSize(), len(examples))
    if signature.own:
        # Protobuf merges messages that follow each other, and the later one's features win.
        prefix = context.SerializeToString()
        return [_as_bytes(prefix + example.SerializeToString()) for example in examples]
    shared = _features(context)
    return [shared | _features(example) for example in examples]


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
