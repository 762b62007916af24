"""Finds the table that a signature's inputs make, if they make one."""

from collections.abc import Sequence
from dataclasses import replace

from modelet.errors import InvalidSignature, repeated
from modelet.model import Column
from modelet.serving.cells import TableColumn
from modelet.serving.signature import Input, Signature
from modelet.serving.table import Block, Table
from modelet.tensors import Tensor
from modelet.values import is_plain

# A wider input with no names is a signal or an embedding, which no one keeps in columns.
_MAX_UNNAMED_COLUMNS = 4096


def with_table(
    signature: Signature, columns: Sequence[Column], logged: Sequence[str] = ()
) -> Signature:
    """`columns` are the model's own, if it has any. MLflow has `logged` for a graph's one input."""
    nodes = {entry.spec.name for entry in signature.inputs if not entry.default_is_stored}
    if columns and nodes == {each.node for each in columns}:
        return replace(signature, table=_of_model(signature, columns))
    return replace(signature, table=None if signature.stored else _of_nodes(signature, logged))


def _of_model(signature: Signature, own: Sequence[Column]) -> Table:
    by_node = {entry.spec.name: entry for entry in signature.inputs}
    columns = []
    for each in own:
        columns.append(
            TableColumn(
                each.name,
                by_node[each.node].spec.dtype,
                each.takes_missing,
                is_unused=each.is_unused,
                spaces_as_underscores=each.spaces_as_underscores,
                takes_integers=each.takes_integers,
                categories=each.categories,
                example=each.example,
            )
        )
    inputs: list[Block | Tensor] = []
    for entry in signature.inputs:
        if entry.default_is_stored:
            inputs.append(entry.default_for(1))
            continue
        found = sorted(
            (each.index, at) for at, each in enumerate(own) if each.node == entry.spec.name
        )
        inputs.append(Block(tuple(at for _, at in found), _is_flat(entry)))
    first, *others = signature.inputs
    declared = (entry for entry in signature.inputs if not entry.default_is_stored)
    if any(entry.default is not None or entry.null_as is not None for entry in declared):
        raise InvalidSignature(
            f"Signature {signature.name!r}: a table model says itself which columns may be "
            "missing. Remove 'default' and 'nullAs' from its inputs."
        )
    if any(entry.features != (entry.name,) for entry in signature.inputs):
        if others or own[0].name is not None or len(first.features) != len(own):
            raise InvalidSignature(
                f"Signature {signature.name!r}: 'features' can only name the columns of a model "
                f"that was fitted without names, and must then list all {len(own)} of them."
            )
        columns = [replace(c, name=name) for c, name in zip(columns, first.features, strict=True)]
    is_one_tensor = columns[0].name is None and not others
    return Table(
        columns,
        inputs,
        hides_inputs=True,
        whole_name=first.name if is_one_tensor else None,
        reserved=_reserved(signature),
    )


def _of_nodes(signature: Signature, logged: Sequence[str]) -> Table | None:
    """Each input is one column, or lists its columns as features. Or one input is all of them."""
    with_rows = [entry for entry in signature.inputs if not _is_constant(entry)]
    columns: list[TableColumn] = []
    inputs: list[Block | Tensor] = []
    for entry in signature.inputs:
        if _is_constant(entry):
            inputs.append(entry.default_for(1))
            continue
        if not (names := _names(entry, is_alone=len(with_rows) == 1)):
            return None
        default = entry.default.item() if entry.default is not None and len(names) == 1 else None
        column = TableColumn(
            None, entry.spec.dtype, entry.null_as is not None, entry.null_as, default, is_node=True
        )
        inputs.append(Block(tuple(range(len(columns), len(columns) + len(names))), _is_flat(entry)))
        columns += [column if name is None else replace(column, name=name) for name in names]
    if not columns or repeated(each.name for each in columns if each.name is not None):
        return None
    whole_name = with_rows[0].name if columns[0].name is None else None
    if whole_name and len(logged) == len(columns):
        columns = [replace(each, name=name) for each, name in zip(columns, logged, strict=True)]
    return Table(columns, inputs, whole_name=whole_name, reserved=_reserved(signature))


def _names(entry: Input, *, is_alone: bool) -> Sequence[str | None]:
    """Empty if the input holds no columns."""
    spec = entry.spec
    if not (spec.shape and spec.has_rows and is_plain(spec.dtype)) or len(spec.shape) > 2:
        return ()
    width = 1 if _is_flat(entry) else spec.shape[1]
    if width == len(entry.features) or (width is None and len(entry.features) > 1):
        return entry.features
    is_bare = is_alone and len(entry.features) == 1
    return [None] * width if is_bare and width and width <= _MAX_UNNAMED_COLUMNS else ()


def _is_constant(entry: Input) -> bool:
    return entry.default is not None and not entry.has_default_row


def _is_flat(entry: Input) -> bool:
    return len(entry.spec.shape or ()) == 1


def _reserved(signature: Signature) -> frozenset[str]:
    """Were they passed over like other unknown names, a caller would think they took effect."""
    return signature.fixed_inputs.union(e.name for e in signature.inputs if _is_constant(e))
