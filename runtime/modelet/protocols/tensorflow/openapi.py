"""TensorFlow Serving's REST routes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import (
    CSV,
    Operation,
    adapter_input,
    code,
    fits_json,
    in_url,
    known_object,
    nodes,
)
from modelet.protocols.openapi.schemas import NUMBER, TEXT, Schema, array, either, record
from modelet.protocols.shapes import takes_a_row
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature, method_name
from modelet.spec.model import Method
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.spec.tensorflow import TensorflowServing
from modelet.tensors import TensorSpec

_METHODS: tuple[Method, ...] = ("Predict", "Classify", "Regress")
_VERSIONS = (
    "The default version answers, unless `/versions/N` or `/labels/LABEL` follows the model's name."
)
_CLASSES = record({"results": array(array(schemas.sequence(TEXT, NUMBER)))})
_VALUES = record({"results": array(NUMBER)})


@dataclass(frozen=True)
class _Form:
    """One way to call one signature."""

    title: str
    signature: Signature
    listing: str
    key: str
    schema: Schema
    example: object
    reply: Schema

    @property
    def request(self) -> Schema:
        properties = {"signature_name": {**TEXT, "enum": [self.signature.name]}}
        optional = ["signature_name"] if self.signature.name == DEFAULT_SIGNATURE else []
        return record({**properties, self.key: self.schema}, optional=optional)

    @property
    def body(self) -> object:
        name = self.signature.name
        return ({} if name == DEFAULT_SIGNATURE else {"signature_name": name}) | {
            self.key: self.example
        }


def operations(model: ServedModel, settings: TensorflowServing) -> Iterator[Operation]:
    by_key = {each.key: each for each in inference(model, settings)}
    if model.adapter and model.adapter.may_classify:
        by_key["classify"] = _through_adapter(model, model.adapter)
    if model.takes_items:
        item = known_object(model)
        by_key["predict"] = Operation(
            "predict",
            f"/v1/models/{in_url(model)}:predict",
            "Send your own objects as instances, and get the model's answer to each",
            "TensorFlow Serving's API.",
            record({"predictions": array({})}),
            record({"instances": array({})}),
            {"Items": {"instances": [item]}} if item else {},
        )
    yield from by_key.values()
    yield from _information(model)


def inference(model: ServedModel, settings: TensorflowServing) -> Iterator[Operation]:
    def marked(*methods: Method) -> list[Signature]:
        names = [method_name(method) for method in methods]
        usable = (e.shown for e in model.signatures.values() if e.inputs and fits_json(e))
        return [s for s in usable if not settings.check_method_name or s.method_name in names]

    def by_examples(method: Method, able: Callable[[Signature], bool]) -> list[_Form]:
        # One that was declared for this method makes the best first example.
        ranked = sorted(marked(method), key=lambda each: each.method_name != method_name(method))
        reply = _CLASSES if method == "Classify" else _VALUES
        return [form for s in filter(able, ranked) for form in _example_forms(model, s, reply)]

    predict = [form for each in marked(*_METHODS) for form in _tensor_forms(model, each)]
    classify = by_examples("Classify", lambda each: not isinstance(each.classification, str))
    regress = by_examples("Regress", lambda each: not isinstance(each.regression, str))
    for verb, summary, forms in (
        ("predict", "Run the model on rows or whole tensors", predict),
        ("classify", "Get a score for each class, from named features", classify),
        ("regress", "Get one number, from named features", regress),
    ):
        if forms:
            yield _operation(model, verb, summary, forms)


def _through_adapter(model: ServedModel, adapter: ServedAdapter) -> Operation:
    takes, request, example, _ = adapter_input(model, adapter)
    if not (adapter.spec.output and adapter.spec.output.classification):
        example = known_object(model, classified=True)  # Python may well give no classes.
    return Operation(
        "classify",
        f"/v1/models/{in_url(model)}:classify",
        f"Send {takes} as an example, and get a score for each class",
        "TensorFlow Serving's API, through the model's adapter.",
        _CLASSES,
        record({"examples": array(request or {"type": "object"})}),
        {"Through the adapter": {"examples": [example]}} if example else {},
        priority=1,
    )


def _information(model: ServedModel) -> Iterator[Operation]:
    path, anything = f"/v1/models/{in_url(model)}", {"type": "object"}
    status = record({"model_version_status": array(record({"version": TEXT, "state": TEXT}))})
    yield Operation("status", path, "The state of each version", "TensorFlow Serving.", status)
    if (default := model.signatures.get(DEFAULT_SIGNATURE)) and default.table:
        about = "Modelet's own. It takes `?signature_name=`."
        yield Operation("columns", f"{path}/columns", "A table's columns", about, anything)
    yield Operation(
        "metadata",
        f"{path}/metadata",
        "Signatures, with their types and shapes",
        f"TensorFlow Serving. {_VERSIONS}",
        record({"model_spec": anything, "metadata": anything}),
    )


def _operation(model: ServedModel, verb: str, summary: str, forms: Sequence[_Form]) -> Operation:
    listings = {form.signature.name: form.listing for form in forms}
    sections = [f"Signature {code(name)}:\n\n{listing}" for name, listing in listings.items()]
    return Operation(
        verb,
        f"/v1/models/{in_url(model)}:{verb}",
        summary,
        "\n\n".join([f"TensorFlow Serving's API. {_VERSIONS}", *sections]),
        either(*(form.reply for form in forms)) if verb == "predict" else forms[0].reply,
        either(*(form.request for form in forms)),
        {form.title: form.body for form in forms},
        binary_requests=(CSV,)
        if verb == "predict" and any(e.signature.table for e in forms)
        else (),
        binary_replies=(CSV,) if verb == "predict" else (),
    )


def _tensor_forms(model: ServedModel, signature: Signature) -> Iterator[_Form]:
    given = example_inputs.required(signature)
    tensors = example_inputs.tensors(model, signature, given)
    inputs = {entry.name: entry.spec for entry in signature.inputs}
    optional = inputs.keys() - tensors.keys()
    if all(map(takes_a_row, (*(entry.spec for entry in given), *signature.outputs.values()))):
        rows = {name: schemas.row(spec) for name, spec in inputs.items() if spec.has_rows}
        yield _Form(
            f"{signature.name}, in rows",
            signature,
            nodes(signature),
            "instances",
            array(record(rows, optional=optional)),
            [{name: tensor.row for name, tensor in tensors.items()}],
            record({"predictions": array(_outputs(signature.outputs, schemas.row))}),
        )
    table = signature.by_column
    if table and table.is_named and signature.input_names.isdisjoint(table.names):
        pairs = list(zip(table.names, table.columns, strict=True))
        cells = {name: schemas.element(column.dtype) for name, column in pairs}
        needed = [TensorSpec(name, c.dtype, (1,)) for name, c in pairs if not c.is_optional]
        yield _Form(
            f"{signature.name}, by column",
            signature,
            nodes(signature),
            "instances",
            array(record(cells, optional=[name for name, column in pairs if column.is_optional])),
            [example_inputs.example(needed, signature)],
            record({"predictions": array(_outputs(signature.outputs, schemas.row))}),
        )
    yield _Form(
        f"{signature.name}, in whole tensors",
        signature,
        nodes(signature),
        "inputs",
        record({name: schemas.tensor(spec) for name, spec in inputs.items()}, optional=optional),
        tensors,
        record({"outputs": _outputs(signature.outputs, schemas.tensor)}),
    )


def _outputs(outputs: Mapping[str, TensorSpec], schema: Callable[[TensorSpec], Schema]) -> Schema:
    """A lone output comes without its name."""
    named = {name: schema(spec) for name, spec in outputs.items()}
    return next(iter(named.values())) if len(named) == 1 else record(named)


def _example_forms(model: ServedModel, signature: Signature, reply: Schema) -> Iterator[_Form]:
    features = example_inputs.features(model, signature)
    if features is None:
        return
    types = {each.name: each for each in features}
    optional = {
        name: entry.spec
        for entry in signature.inputs
        for name in entry.features
        if name not in types
    }
    values = {name: schemas.element(spec.dtype) for name, spec in (types | optional).items()}
    lines = [
        f"- Feature {code(name)}: {spec.type_name if spec.shape == (1,) else spec}"
        for name, spec in types.items()
    ]
    lines += [f"- Feature {code(name)}: {s.type_name}, optional" for name, s in optional.items()]
    properties = {name: either(value, array(value)) for name, value in values.items()}
    yield _Form(
        signature.name,
        signature,
        "\n".join(lines) or "- The model does not say which features it reads.",
        "examples",
        # A SavedModel's parser decides for itself what it can do without.
        array(record(properties, optional=optional if signature.parsed is None else properties)),
        [example_inputs.example(features, signature)],
        reply,
    )
