"""A pipeline that gives its callers' columns to table models reads them as those models do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from modelet.loading.signatures.columns import with_table
from modelet.serving.cells import TableColumn
from modelet.serving.signature import Input, Signature
from modelet.serving.table import Block, Table

# The columns that each step sees in one input.
Views = Sequence[Sequence[TableColumn]]


def with_steps_table(signature: Signature, views: Mapping[str, Views]) -> Signature:
    """`views` has the inputs that only table models read."""
    signature = with_table(signature, ())
    if not views or not all(each.has_rows for each in signature.outputs.values()):
        return signature
    first, *others = inputs = signature.inputs
    if not others and len(first.spec.shape or ()) == 2:
        return replace(signature, table=_of_whole_rows(first, views[first.name]))
    table = signature.table
    if not table or table.names != tuple(each.name for each in inputs):
        return signature  # Some input is no single column, and could not be given as one.
    columns = [
        replace(_shared(e, views[e.name], 0), name=e.name, spaces_as_underscores=False)
        if e.name in views
        else own
        for e, own in zip(inputs, table.columns, strict=True)
    ]
    blocks = [Block((at,), len(each.spec.shape or ()) == 1) for at, each in enumerate(inputs)]
    return replace(signature, table=Table(columns, blocks, hides_inputs=True))


def _of_whole_rows(entry: Input, views: Views) -> Table:
    views = sorted(views, key=lambda view: view[0].name is None)
    positions = tuple(range(len(views[0])))
    columns = [
        replace(
            _shared(entry, views, at), name=e.name, spaces_as_underscores=e.spaces_as_underscores
        )
        for at, e in enumerate(views[0])
    ]
    return Table(columns, [Block(positions)], hides_inputs=True, whole_name=entry.name)


def _shared(entry: Input, views: Views, position: int) -> TableColumn:
    """It takes what each step that uses it does."""
    every = [view[position] for view in views]
    used = [each for each in every if not each.is_unused] or every
    return replace(
        max(used, key=lambda each: each.example is not None),
        dtype=entry.spec.dtype,
        takes_missing=all(each.takes_missing for each in used),
        takes_integers=all(each.takes_integers for each in used),
    )
