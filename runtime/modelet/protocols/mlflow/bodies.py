"""The bodies of `/invocations`."""

from collections.abc import Sequence
from typing import Any

from modelet.errors import BadRow, InvalidRequest, listed
from modelet.lists import LISTS, AnyList, Packed, mapped
from modelet.offload import values_in
from modelet.protocols.csv.bodies import has_csv, read_csv
from modelet.protocols.json.codec import (
    jsonable,
    jsonable_rows,
    keep_parsed,
    long_list,
    parse_object,
)
from modelet.protocols.mlflow import DIALECT
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.serving.table import Table
from modelet.tensors import format_shape
from modelet.transport.http.call import HttpCall
from modelet.values import describe, is_b64

USE_INPUTS = "For whole tensors, send 'inputs'."

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")


def read(signature: Signature, call: HttpCall) -> tuple[Tensors, bool]:
    """The inputs, and whether they came as a data frame."""
    if has_csv(call):
        return read_csv(signature, call), True
    form, given = _only_form(parse_object(call.body, packing=True))
    if form in ("instances", "inputs"):
        return _read_tensors(signature, given), False
    if not (table := signature.table):
        raise InvalidRequest(
            f"Signature {signature.name!r} takes no table, so no {form} can fill its inputs "
            f"{listed(each.name for each in signature.inputs)}. {USE_INPUTS}"
        )
    if form == "dataframe_split":
        return table.read_split(given), True
    return _read_records(table, given), True


def read_items(body: bytes | memoryview) -> AnyList:
    """For a Python model."""
    keep_parsed(body)
    _, items = _only_form(parse_object(body))
    if not isinstance(items, LISTS):
        raise InvalidRequest(
            "A Python model takes a list of items, in 'instances', 'inputs' or 'dataframe_records'."
        )
    return items


def write(signature: Signature, outputs: Tensors, is_frame: bool) -> object:
    """As MLflow does: a table model's array, and for any other the outputs by name."""
    named = dict(zip(signature.outputs, outputs, strict=True))
    if signature.table and signature.table.hides_inputs and len(outputs) == 1:
        return jsonable(outputs[0], DIALECT)
    if not is_frame:
        return {name: jsonable(each, DIALECT) for name, each in named.items()}
    if len(counts := {each.shape[:1] for each in outputs}) > 1 or () in counts:
        shapes = ", ".join(f"{name!r} {format_shape(each.shape)}" for name, each in named.items())
        raise InvalidRequest(f"The outputs {shapes} are no table with rows. {USE_INPUTS}")
    columns = [each[:, 0] if each.shape[1:] == (1,) else each for each in outputs]

    def records(rows: slice) -> object:
        cells = zip(*(jsonable_rows(each[rows], DIALECT) for each in columns), strict=True)
        return [dict(zip(named, row, strict=True)) for row in cells]

    return long_list(len(outputs[0]), sum(map(values_in, outputs)), records)


def _only_form(document: dict[str, Any]) -> tuple[str, Any]:
    """Other keys are passed over, as by MLflow, but for those that are meant to change answers."""
    forms = [each for each in _FORMS if each in document]
    if len(forms) != 1:
        raise InvalidRequest(
            f"The body must have exactly one of {listed(_FORMS)}, but has {listed(document)}."
        )
    if (params := document.get("params")) not in (None, {}):
        raise InvalidRequest(
            f"'params' is {describe(params)}, but the model takes none. Leave it out."
        )
    if "signature_name" in document:
        raise InvalidRequest("Put signature_name in the URL, as in /invocations?signature_name=S.")
    return forms[0], document[forms[0]]


def _read_records(table: Table, records: Any) -> Tensors:
    first = _first(records)
    if type(first) is not dict:
        return table.read_rows(records)
    if table.is_named:
        return table.read_records(records)
    # MLflow gives such a model the columns in the order of the first record.
    rows = mapped(lambda row, record: _values(record, row, list(first)), records)
    return table.read_rows(rows, list(first))


def _read_tensors(signature: Signature, given: Any) -> Tensors:
    if table := signature.table_for(given):
        return table.read(given)
    first = given if type(given) is dict else _first(given)
    if type(first) is not dict or is_b64(first):
        if not (entry := signature.bare_input):
            raise InvalidRequest(
                f"Signature {signature.name!r} has the inputs "
                f"{listed(each.name for each in signature.inputs)}. Send objects keyed by input."
            )
        return signature.complete({entry.name: entry.read(given, DIALECT)})
    signature.check_ignoring_extras(first, where="The request")
    entries = [entry for entry in signature.inputs if entry.name in first]
    if first is not given:
        given = {entry.name: _column(given, list(first), entry.name) for entry in entries}
    return signature.complete({each.name: each.read(given[each.name], DIALECT) for each in entries})


def _first(rows: Any) -> Any:
    return next(iter(rows), None) if isinstance(rows, LISTS) and type(rows) is not Packed else None


def _column(records: AnyList, names: list[str], name: str) -> AnyList:
    place = names.index(name)
    return mapped(lambda row, record: _values(record, row, names)[place], records)


def _values(record: Any, row: int, names: Sequence[str]) -> list[Any]:
    if type(record) is not dict or record.keys() != set(names):
        problem = f"must have the keys {listed(names)}, like the first, but is {describe(record)}."
        raise BadRow(row, None, problem)
    return [record[name] for name in names]
