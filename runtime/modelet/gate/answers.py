"""Reads the answer out of any protocol's reply, as the values that JSON has.

Ids, names, versions and usage are left out. A classifier's row becomes a `Top`.
"""

import base64
import csv
import io
import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from modelet.protocols.classes import ClassOutputs
from modelet.protocols.csv.bodies import signature_in_query, wants_csv
from modelet.protocols.deeplearning4j.npy import MAGIC
from modelet.protocols.open_inference.raw import from_raw
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.protocols.tensorflow import tensors
from modelet.protos import message, pool
from modelet.serving.signature import Input
from modelet.serving.triton.datatypes import DATATYPES
from modelet.tensors import Tensor, TensorSpec
from modelet.transport.compression import guessed_encoding, inflate
from modelet.transport.http.call import HttpCall

Describe = Callable[[str | None], ClassOutputs]
"""Takes the name of a signature, as `protocols.classes.class_outputs` does."""

_Named = dict[str, Any]
_DTYPES = {name: dtype for dtype, name in DATATYPES.items()}
_TF_DTYPES = {tensors.data_type(each): each for each in (*DATATYPES, *map(np.dtype, "FD"))}
_THRESHOLDS = {"probability": 0.5, "margin": 0.0}
# Open Inference's classification extension.
_RANKED = re.compile(r"([^:]+):(\d+)(?::(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Top:
    """The class that a classifier puts one row in."""

    label: str
    """Of a multi-label classifier, the top one and all others that apply."""
    scores: dict[str, Any]
    row: int | None = None
    """Set where several outputs may tell of the same row."""


def read_answer(match: Match, call: Call, body: bytes, describe: Describe) -> Any:
    """`body` is of a reply that succeeded. One that is not the route's raises any error."""
    if not isinstance(call, HttpCall):
        return _from_message(call, body, describe)
    protocol, operation = match.protocol.name, match.route.operation
    if protocol == "open_inference":
        return _from_infer(call, body, describe)
    if protocol == "openai":
        return {str(each["index"]): _vector(each["embedding"]) for each in json.loads(body)["data"]}
    if protocol == "cohere":
        ranks = json.loads(body)["results"]
        return [{str(each["index"]): each["relevance_score"] for each in ranks}, len(ranks)]
    if protocol == "tei":
        return _from_tei(call, json.loads(body), describe(""))
    named = _signature_name(call) or match.params.get("signature", "")
    outputs = describe((named or None) if protocol == "deeplearning4j" else named)
    if wants_csv(call) and not body.startswith((b"{", MAGIC)):
        return _from_csv(body, outputs)
    if protocol == "deeplearning4j":
        return _from_serving(body, outputs)
    document = json.loads(body)
    if operation == "classify":
        return [_top_of(pairs, outputs) for pairs in document["results"]]
    if operation == "regress":
        return document["results"]
    return _from_predict(document["outputs" if "outputs" in document else "predictions"], outputs)


def _request(call: Call) -> bytes:
    return bytes(inflate(call.body, call.headers.get(b"content-encoding", b""), False))


def _signature_name(call: HttpCall) -> str:
    """The body is parsed again only if it may have one."""
    if b'"signature_name"' in (body := _request(call)):
        with suppress(ValueError, AttributeError):
            document = _leading_json(body)[0]
            parameters = document.get("parameters") or {}
            return str(document.get("signature_name") or parameters.get("signature_name") or "")
    return signature_in_query(call)


def _leading_json(body: bytes) -> tuple[Any, bytes]:
    """And the bytes that follow it."""
    text = body.decode(errors="surrogateescape").lstrip()
    document, end = json.JSONDecoder().raw_decode(text)
    return document, text[end:].encode(errors="surrogateescape")


def _from_predict(given: Any, outputs: ClassOutputs) -> Any:
    """Columns by name, rows by name, one output with no name, or a Python model's objects."""
    if not outputs.roles:
        return _in_rows(given, outputs)
    if type(given) is list and given and type(given[0]) is dict and "b64" not in given[0]:
        given = {name: [row[name] for row in given] for name in given[0]}
    return _with_tops(given if type(given) is dict else {outputs.names[0]: given}, outputs)


def _from_serving(body: bytes, outputs: ClassOutputs) -> Any:
    if body.startswith(MAGIC):
        stream, given = io.BytesIO(body), []
        while stream.tell() < len(body):
            given.append(_values(np.lib.format.read_array(stream, allow_pickle=False)))
    else:
        try:
            document = json.loads(body)
        except ValueError:
            return body  # An adapter may answer with any bytes.
        keys = list(document) if type(document) is dict else []
        if keys == ["results"]:
            return {"results": _in_rows(document["results"], outputs)}
        if keys == ["outputs"] and outputs.roles:
            given = document["outputs"]
        elif keys == ["samples"] and outputs.roles:
            given = [[each["data"] for each in c] for c in zip(*document["samples"], strict=True)]
        else:
            return _with_classes(document, outputs)
    # An output that was added goes last, and the old reply lacks it.
    names = [*outputs.names, *map(str, range(len(outputs.names), len(given)))]
    return _with_tops(dict(zip(names, given, strict=False)), outputs)


def _from_csv(body: bytes, outputs: ClassOutputs) -> _Named:
    header, *rows = csv.reader(io.StringIO(body.decode(), newline=""), strict=True)
    cells = zip(*([_cell(each) for each in row] for row in rows), strict=True)
    columns: _Named = dict(zip(header, map(list, cells), strict=True))
    # The longest first, as one name may start with another.
    for name in sorted(outputs.names, key=len, reverse=True):
        own = [e for e in columns if e.startswith(f"{name}.") and e not in outputs.names]
        if not own:
            continue
        columns[name] = [list(row) for row in zip(*map(columns.pop, own), strict=True)]
        steps = [each.removeprefix(f"{name}.") for each in own]
        if outputs.roles.get(name) == "scores" and steps != list(map(str, range(len(own)))):
            outputs = replace(outputs, labels=steps)  # Those of the model that answered.
    return _with_tops(columns, outputs)


def _cell(text: str) -> Any:
    with suppress(ValueError):
        if type(number := json.loads(text)) in (int, float):
            return number
    return text


def _from_infer(call: HttpCall, body: bytes, describe: Describe) -> _Named:
    document, rest = _leading_json(bytes(inflate(body, guessed_encoding(body) or b"")))
    named = {}
    for each in document["outputs"]:
        if "data" in each:
            named[each["name"]] = np.array(each["data"], object).reshape(each["shape"]).tolist()
        else:
            size = each["parameters"]["binary_data_size"]
            named[each["name"]], rest = (
                _raw(rest[:size], each["datatype"], each["shape"]),
                rest[size:],
            )
    return _with_tops(_with_ranks(named, call), describe(_signature_name(call)))


def _from_message(call: Call, body: bytes, describe: Describe) -> Any:
    method = pool().FindMethodByName(call.path[1:].replace("/", "."))
    reply = message(method.output_type.full_name).FromString(body)
    if not body:
        raise ValueError("it is empty")
    if method.name == "ModelInfer":
        request = message(method.input_type.full_name).FromString(bytes(call.body))
        contents = zip(reply.outputs, reply.raw_output_contents, strict=True)
        named = {each.name: _raw(raw, each.datatype, each.shape[:]) for each, raw in contents}
        signature_name = request.parameters["signature_name"].string_param
        return _with_tops(_with_ranks(named, call), describe(signature_name))
    if method.name == "Predict":
        named = {name: _from_proto(reply.outputs[name]) for name in sorted(reply.outputs)}
        return _with_tops(named, describe(reply.model_spec.signature_name))
    if method.name == "MultiInference":
        results = [(each, getattr(each, each.WhichOneof("result"))) for each in reply.results]
    else:
        results = [(reply, reply.result)]
    return [_from_result(each, describe(own.model_spec.signature_name)) for own, each in results]


def _from_result(result: Any, outputs: ClassOutputs) -> list[Any]:
    if hasattr(result, "regressions"):
        return [each.value for each in result.regressions]
    rows = ([(each.label, each.score) for each in row.classes] for row in result.classifications)
    return [_top_of(pairs, outputs) for pairs in rows]


def _from_proto(proto: Any) -> Any:
    spec = TensorSpec("", _TF_DTYPES[proto.dtype], None)
    return _values(tensors.read(proto, spec, what="An output"))


def _raw(content: bytes, datatype: str, shape: Sequence[int]) -> Any:
    return _values(from_raw(content, Input("", TensorSpec("", _DTYPES[datatype], None), ()), shape))


def _values(tensor: Tensor) -> Any:
    if tensor.dtype.kind == "c":
        return np.stack([tensor.real, tensor.imag], -1).tolist()
    if tensor.dtype.kind in "OS":
        texts = [each.decode(errors="backslashreplace") for each in tensor.ravel().tolist()]
        return np.array(texts, object).reshape(tensor.shape).tolist()
    return tensor.tolist()


def _vector(given: Any) -> Any:
    if type(given) is not str:
        return given
    return np.frombuffer(base64.b64decode(given, validate=True), "<f4").tolist()


def _from_tei(call: Call, given: list[Any], outputs: ClassOutputs) -> Any:
    if type(given[0]) is dict and "index" in given[0]:  # Near ties may swap places.
        return {str(each["index"]): each["score"] for each in given}
    if outputs.thresholds and json.loads(_request(call)).get("raw_scores"):
        outputs = replace(outputs, thresholds={"": 0})
    return _with_classes(given, outputs)


def _in_rows(given: Any, outputs: ClassOutputs) -> Any:
    """Rows with a label and a score each must not be taken for the classes of one row."""
    if type(given) is list:
        return [_with_classes(each, outputs) for each in given]
    return _with_classes(given, outputs)


def _with_classes(given: Any, outputs: ClassOutputs) -> Any:
    """Finds the lists of labels and scores that adapters give."""
    if type(given) is dict:
        return {key: _with_classes(each, outputs) for key, each in given.items()}
    if type(given) is not list or not given or type(given[0]) not in (list, dict):
        return given
    if all(type(each) is dict and each.keys() == {"label", "score"} for each in given):
        return _top_of([(each["label"], each["score"]) for each in given], outputs)
    return [_with_classes(each, outputs) for each in given]


def _with_ranks(named: _Named, call: Call) -> _Named:
    if b"classification" not in _request(call):
        return named
    for name, values in named.items():
        rows = np.atleast_2d(np.array(values, object)).tolist()
        ranks = [[type(each) is str and _RANKED.fullmatch(each) for each in row] for row in rows]
        if all(row and all(row) for row in ranks):
            scored = [{e[3] or e[2]: float(e[1]) for e in row if e} for row in ranks]
            named[name] = [Top(next(iter(e)), e) if _are_finite(e) else e for e in scored]
    return named


def _are_finite(scores: _Named) -> bool:
    return all(type(each) in (int, float) and math.isfinite(each) for each in scores.values())


def _top_of(
    pairs: Sequence[Any], outputs: ClassOutputs, row: int | None = None, output: str = ""
) -> Any:
    """Scores that are not finite have no top, and neither has a model's only score."""
    scores = {str(at if label == "" else label): score for at, (label, score) in enumerate(pairs)}
    has_choice = len(scores) > 1 or len(outputs.labels) > 1
    if not (scores and has_choice and _are_finite(scores)) or len(scores) < len(pairs):
        return [list(each) for each in pairs]
    if outputs.is_regression:
        return scores
    top = max(scores, key=scores.__getitem__)
    if (threshold := outputs.thresholds.get(output)) is None:
        return Top(top, scores, row)
    if scores[top] <= threshold:
        return Top(f"none (nearest: {top})", scores, row)
    others = sorted(label for label, score in scores.items() if score > threshold and label != top)
    return Top(" + ".join([top, *others]), scores, row)


def _with_tops(named: _Named, outputs: ClassOutputs) -> _Named:
    """An output that does not have the shape of its role stays as it is."""
    if not named:
        raise ValueError("it has no outputs")
    roles = {name: role for name, role in outputs.roles.items() if name in named}
    tables = {name: _table(named[name]) for name in roles}
    columns = [name for name, role in roles.items() if role == "column"]
    if len(columns) == len(outputs.labels) > 1:
        rows = zip(*(tables[name] or () for name in columns), strict=True)
        tables[columns[0]], roles[columns[0]] = [[e[0] for e in row] for row in rows], "scores"
        named = {name: each for name, each in named.items() if name not in columns[1:]}
    classes = next((tables[name] for name, role in roles.items() if role == "classes"), None)
    for name, role in roles.items():
        if not (table := tables[name]):
            continue
        width = len(table[0])
        if role == "scores" and width > 1:
            labels = outputs.labels if len(outputs.labels) == width else range(width)
            names = classes if classes and len(classes[0]) == width else [labels] * len(table)
            named[name] = [
                _top_of(list(zip(map(str, own), scores, strict=True)), outputs, row, name)
                for row, (own, scores) in enumerate(zip(names, table, strict=True))
            ]
        elif role == "classes" and width > 1 and "scores" in roles.values():
            named[name] = None  # Its order may change, and the tops of the scores have its labels.
        elif role in ("classes", "label") and width == 1:
            named[name] = [Top(str(each[0]), {}, row) for row, each in enumerate(table)]
        elif role in _THRESHOLDS and width == 1:
            labels = outputs.labels if len(outputs.labels) == 2 else ("0", "1")
            named[name] = [
                Top(labels[score > _THRESHOLDS[role]], {labels[1]: score}, row)
                if type(score) is float and math.isfinite(score)
                else score
                for row, (score,) in enumerate(table)
            ]
    return named


def _table(values: Any) -> list[list[Any]] | None:
    array = np.array(values, object)
    if array.ndim not in (1, 2) or not array.size or isinstance(array.flat[0], Top):
        return None
    table: list[list[Any]] = array.reshape(len(array), -1).tolist()
    return table
