"""A CSV as the body of a request or a reply."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from io import BufferedReader, BytesIO
from typing import Any

import numpy as np

from modelet.budget import scratch, take
from modelet.errors import BadRow, InvalidRequest, listed
from modelet.lists import LongList
from modelet.offload import (
    as_bytes,
    joined,
    leave_loop,
    offload,
    slices,
    values_in,
)
from modelet.protocols.csv.columns import class_labels, fields_of
from modelet.protocols.csv.reader import CELLS_GROWTH, PIECE_CHARACTERS, Rows, Sheet
from modelet.protocols.csv.writer import CsvWriter
from modelet.protocols.objects import read_query
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.tensors import Tensor, format_shape
from modelet.transport.http.call import JSON, HttpCall
from modelet.values import is_plain

CSV = b"text/csv"

_JSON_OBJECT = re.compile(rb'(?:\xef\xbb\xbf)?\s{0,1024}\{\s{0,1024}"')
_HEADER = re.compile(rb';\s*header="?(present|absent)', re.IGNORECASE)
_WEIGHT = re.compile(rb";\s*q=([\d.]+)")
_VALUE_BYTES = 256  # On its way into text.
_MAX_COLUMNS = 2**14  # A spreadsheet has no more.
_USE_JSON = "Ask for JSON in place of CSV."


def has_csv(call: HttpCall) -> bool:
    """The routes that take CSV also take JSON under any content type."""
    return call.media_type == CSV and not _JSON_OBJECT.match(call.body)


def wants_csv(call: HttpCall) -> bool:
    """Where both are as welcome, JSON is given."""
    if CSV not in (accept := call.headers.get(b"accept", b"").lower()):
        return False
    weights = {}
    for choice in accept.split(b","):
        with suppress(ValueError):
            weight = _WEIGHT.search(choice)
            weights[choice.partition(b";")[0].strip()] = float(weight[1]) if weight else 1
    return weights.get(CSV, 0) > weights.get(JSON, 0)


def signature_in_query(call: HttpCall) -> str:
    """A CSV has no place for it."""
    return read_query(call).get("signature_name", "")


def read_csv(signature: Signature, call: HttpCall) -> Tensors:
    """A step for `offload`."""
    if not (table := signature.table):
        raise InvalidRequest(
            f"Signature {signature.name!r} takes no table, so no CSV can fill its inputs "
            f"{listed(each.name for each in signature.inputs)}. Send JSON."
        )
    if len(call.body) > PIECE_CHARACTERS:
        leave_loop()
    take(len(call.body) + min(len(call.body), PIECE_CHARACTERS) * CELLS_GROWTH)
    body, fields = as_bytes(call.body), fields_of(table)
    stated = _HEADER.search(call.headers.get(b"content-type", b""))
    has_header = stated[1].lower() == b"present" if stated else None

    def open_sheet() -> Sheet:
        return Sheet(BufferedReader(BytesIO(body)), fields, has_header=has_header)

    # A long body is counted first and then read again, so that its cells are never held at once.
    sheet, count, pieces, start = open_sheet(), 0, 0, 0
    for rows in sheet.pieces():
        take(0)  # Which stops the work if its caller has gone.
        count, pieces = count + len(rows.cells), pieces + 1
    if not count:
        raise InvalidRequest("The CSV has a header, but no rows.")

    pairs = zip(table.names, sheet.places, strict=True)
    found = {name: place for name, place in pairs if place is not None}
    if reserved := table.reserved.intersection(sheet.header):
        raise InvalidRequest(
            f"The CSV has {listed(sorted(reserved))}, which is an input but no column. Leave it "
            "out, or send JSON."
        )

    def parts() -> Iterator[list[Any]]:
        nonlocal rows, start
        for rows in open_sheet().pieces():
            yield _picked(rows, found.values())
            start += len(rows.cells)

    try:
        given = _picked(rows, found.values()) if pieces == 1 else LongList(count, parts)
        header = None if len(found) == len(fields) else list(found)
        return table.read_rows(given, header, as_text=True)
    except BadRow as error:
        place = found[str(error.column)]  # No whole row is at fault, as each has all columns.
        raise sheet.bad_cell(rows.lines[error.row - start], place, error.problem) from None


def _picked(rows: Rows, places: Collection[int]) -> list[Any]:
    return [[row[place] for place in places] for row in rows.cells]


async def csv_reply(
    model: ServedModel, signature: Signature, tensors: Tensors, outputs: Tensors, call: HttpCall
) -> bytes:
    await model.require_rows(signature, tensors, outputs, remedy=_USE_JSON)
    body = await offload(_write, signature, outputs)
    call.reply_type = CSV + b"; charset=utf-8"
    return body


def _write(signature: Signature, outputs: Sequence[Tensor]) -> bytes:
    named = dict(zip(signature.outputs, outputs, strict=True))
    is_table = all(each.ndim and each.size and is_plain(each.dtype) for each in outputs)
    if not is_table or len(set(map(len, outputs))) != 1:
        has = ", ".join(
            f"{n!r} ({e.dtype.name}, {format_shape(e.shape)})" for n, e in named.items()
        )
        raise InvalidRequest(f"The outputs {has} are no table with rows. {_USE_JSON}")
    rows = len(outputs[0])
    if (width := sum(each.size for each in outputs) // rows) > _MAX_COLUMNS:
        raise InvalidRequest(
            f"The CSV would have {width} columns, over {_MAX_COLUMNS}. {_USE_JSON}"
        )
    writer, pieces = CsvWriter(class_labels(signature)), []
    # A value takes several times as long as in JSON.
    for part in slices(rows, 4 * sum(map(values_in, outputs))):
        values = sum(values_in(each[part]) for each in outputs)
        with scratch(values * _VALUE_BYTES):
            piece = writer.write(
                {name: _plain(each[part]) for name, each in named.items()}
            ).encode()
        take(len(piece))
        pieces.append(piece)
    return joined(pieces)


def _plain(tensor: Tensor) -> Any:
    if tensor.dtype.hasobject:
        texts = [each.decode(errors="backslashreplace") for each in tensor.flat]
        return np.array(texts, object).reshape(tensor.shape).tolist()
    if tensor.dtype.kind == "f" and tensor.dtype.itemsize < 8:
        return tensor.astype(str).astype(np.float64).tolist()  # With the fewest digits, as in JSON.
    return tensor.tolist()
