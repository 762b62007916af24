"""How a new contract would break the callers of an old one, in plain words. Pure."""

from collections.abc import Iterator, Sequence

from modelet.errors import ContractBroken, listed
from modelet.gate.contract.schema import (
    AdapterContract,
    Contract,
    Labels,
    ModelContract,
    Node,
    SignatureContract,
)
from modelet.tensors import format_shape

_SHOWN = 5
# The first release applied neither setting, and its contracts record neither.
_UNRECORDED_MEANING = {"prompt": "''", "truncate_dim": "not set"}


def require_compatible(old: Contract, new: Contract, *, serving: str, revision: str) -> None:
    if found := list(breaks(old, new)):
        others = len(found) - _SHOWN
        # The remedy comes first, as a long message is cut at its end.
        raise ContractBroken(
            f"It would break callers of revision {serving}. Once they are ready for it, set "
            f'spec.rollout.acceptBreakingRevision: "{revision}". '
            + " ".join(found[:_SHOWN])
            + f" There are {others} more differences." * (others > 0)
        )


def breaks(old: Contract, new: Contract) -> Iterator[str]:
    if old.fingerprint:
        if old.fingerprint not in (each.summary().fingerprint for each in (new, _as_at_first(new))):
            yield (
                "Its names, types or shapes differ. The old ones were too many to record, so even "
                "an addition counts: `modelet inspect` shows both."
            )
        return
    models = {each.name: each for each in new.models}
    for model in old.models:
        if model.name not in models:
            yield f"The model {model.name!r} is gone."
        else:
            yield from (
                f"Model {model.name!r}: {each}." for each in _model(model, models[model.name])
            )
    first = old.models[0].name
    if first in models and new.models[0].name != first:
        yield f"Routes that name no model would reach {new.models[0].name!r}, and not {first!r}."


def _as_at_first(contract: Contract) -> Contract:
    """As the first release would have recorded it, where that means the same."""
    copy = contract.model_copy(deep=True)
    for meaning in (model.adapter.meaning for model in copy.models if model.adapter):
        for key, _ in meaning.items() & _UNRECORDED_MEANING.items():
            del meaning[key]
    return copy


def _model(old: ModelContract, new: ModelContract) -> Iterator[str]:
    reported: set[str] = set()
    for name, signature in old.signatures.items():
        if name not in new.signatures:
            yield f"the signature {name!r} is gone"
            continue
        for each in _signature(signature, new.signatures[name]):
            reported.add(each)
            yield f"in signature {name!r}, {each}"
    positional = _positions(old, new)
    yield from (f"on /v1/serving, {each}" for each in positional if each not in reported)
    yield from _adapter(old.adapter, new.adapter)
    if gone := [each for each in old.version_labels if each not in new.version_labels]:
        yield f"the version label {listed(gone)} is gone"


def _signature(old: SignatureContract, new: SignatureContract) -> Iterator[str]:
    yield from list(_inputs(old, new)) or _order_of_inputs(old.inputs, new.inputs)
    yield from _columns(old.columns, new.columns)
    outputs = {each.name: each for each in new.outputs}
    for node in old.outputs:
        now = outputs.get(node.name)
        yield from _output(node, now) if now else [f"the output {node.name!r} is gone"]
    if len(old.outputs) == 1 < len(new.outputs):
        yield "there is more than one output, so :predict would wrap its values in an object"
    if old.classifies and not new.classifies:
        yield ":classify is no longer answered"
    else:
        yield from _labels(old.labels, new.labels)
    if old.regresses and not new.regresses:
        yield ":regress is no longer answered"
    features = ({(each.name, _described(each)) for each in s.features} for s in (old, new))
    if changed := sorted({name for name, _ in set.symmetric_difference(*features)}):
        yield f"the feature {listed(changed)} is new, gone or of another type or size"


def _inputs(old: SignatureContract, new: SignatureContract) -> Iterator[str]:
    inputs = {each.name: each for each in new.inputs}
    for node in old.inputs:
        now = inputs.pop(node.name, None)
        yield from _input(node, now) if now else [f"the input {node.name!r} is gone"]
    if required := [name for name, node in inputs.items() if not node.optional]:
        yield f"the input {listed(required)} is new, and has no default"


def _order_of_inputs(old: Sequence[Node], new: Sequence[Node]) -> Iterator[str]:
    """Where a graph's inputs are columns, rows may come by position."""
    before, now = (
        [each for each in side if each.shape and each.shape[0] is None] for side in (old, new)
    )
    if len(before) > 1 and all(map(_holds_columns, before)) and _is_moved(before, now):
        yield f"the inputs were {_names(before)}, and would be {_names(now)}"


def _holds_columns(node: Node) -> bool:
    count = 1 if node.features is None else len(node.features)
    widths = (node.shape or [])[1:] or [1]
    return widths == [count] or (widths == [None] and count > 1)


def _columns(before: Sequence[Node], now: Sequence[Node]) -> Iterator[str]:
    """Rows come by name and by position, so a column keeps both."""
    if not before:
        return
    names, new_names = ([each.name for each in side] for side in (before, now))
    if names[0] and names != new_names:
        if gone := sorted(set(names).difference(new_names)):
            yield f"the column {listed(gone)} is gone"
        if added := sorted(set(new_names).difference(names, [""])):
            yield f"the column {listed(added)} is new"
        if not gone and not added:
            moved = next(at for at, each in enumerate(before) if each.name != now[at].name)
            yield (
                f"the columns are in another order: position {moved} was {before[moved].name!r}, "
                f"and would be {now[moved].name!r}"
            )
    elif len(before) != len(now):
        yield f"a row had {len(before)} columns, and would have {len(now)}"
    else:
        for position, pair in enumerate(zip(before, now, strict=True)):
            yield from _column(position, *pair)


def _column(position: int, old: Node, new: Node) -> Iterator[str]:
    title = f"the column {repr(old.name) if old.name else position}"
    if old.optional and not new.optional:
        yield f"{title} could be left out, and would be required"
    elif old.type != new.type and not new.optional:
        yield f"{title} was {old.type}, and would be {new.type}"
    elif old.takes_null and not (new.takes_null or new.optional):
        yield f"{title} could be missing, and would need a value"


def _positions(old: ModelContract, new: ModelContract) -> Iterator[str]:
    """A node may be renamed, as callers do not know its name, but not moved."""
    before, now, adapter = old.positions, new.positions, old.adapter
    if before is None:
        return
    if now is None:
        yield "there are no ordered nodes any more"
        return
    if adapter is None or adapter.input == "tensors":
        if len(before.inputs) != len(now.inputs) or _is_moved(before.inputs, now.inputs):
            yield f"the inputs were {_names(before.inputs)}, and would be {_names(now.inputs)}"
        else:
            for pair in zip(before.inputs, now.inputs, strict=True):
                yield from _input(*pair)
            yield from _columns(before.columns, now.columns)
    if adapter is None or adapter.output == "tensors":
        if len(before.outputs) > len(now.outputs) or _is_moved(before.outputs, now.outputs):
            yield f"the outputs were {_names(before.outputs)}, and would be {_names(now.outputs)}"
        else:
            for pair in zip(before.outputs, now.outputs, strict=False):
                yield from _output(*pair)


def _is_moved(old: Sequence[Node], new: Sequence[Node]) -> bool:
    places = {each.name: index for index, each in enumerate(new)}
    return any(places.get(each.name, index) != index for index, each in enumerate(old))


def _input(old: Node, new: Node) -> Iterator[str]:
    title = f"the input {old.name!r}"
    if old.type != new.type or not _covers(new, old):
        yield f"{title} was {_described(old)}, and would be {_described(new)}"
    if old.optional and not new.optional:
        yield f"{title} could be left out, and would be required"
    if old.takes_null and not new.takes_null:
        yield f"{title} took null, and would refuse it"
    if old.features != new.features:
        before, now = (listed(each.features or [each.name]) for each in (old, new))
        yield f"the features of {title} were {before}, and would be {now}"


def _output(old: Node, new: Node) -> Iterator[str]:
    # How many rows come out follows from how many go in.
    rowless = [
        each.model_copy(update={"shape": [None, *each.shape[1:]]}) if each.shape else each
        for each in (old, new)
    ]
    if old.type != new.type or not _covers(*rowless):
        yield f"the output {old.name!r} was {_described(old)}, and would be {_described(new)}"


def _covers(wide: Node, narrow: Node) -> bool:
    if wide.shape is None or narrow.shape is None:
        return wide.shape is None
    pairs = zip(wide.shape, narrow.shape, strict=False)
    return len(wide.shape) == len(narrow.shape) and all(a in (None, b) for a, b in pairs)


def _labels(old: Labels | None, new: Labels | None) -> Iterator[str]:
    if old is None or old == new:
        return
    if old.names and new and new.names:
        yield f"the class labels were {listed(old.names)}, and would be {listed(new.names)}"
    elif new:
        yield f"the {old.count} class labels would be {new.count} others, or in another order"
    else:
        yield "the class labels are gone"


def _adapter(old: AdapterContract | None, new: AdapterContract | None) -> Iterator[str]:
    if _kinds(old) != _kinds(new):
        yield f"/v1/serving went {_kinds(old)}, and would go {_kinds(new)}"
    elif old and new:
        is_embedding = old.output == "embedding" and old.meaning
        for key, value in ((_UNRECORDED_MEANING if is_embedding else {}) | old.meaning).items():
            if new.meaning.get(key) != value:
                yield f"the adapter's {key} was {value}, and would be {new.meaning.get(key)}"
        yield from (f"in the adapter, {each}" for each in _labels(old.labels, new.labels))
        classes = old.labels.count if old.labels else 0
        if new.top_k and new.top_k < min(old.top_k or classes, classes):
            yield f"the adapter gave {old.top_k or classes} classes, and would give {new.top_k}"
        if new.longest_text and (not old.longest_text or new.longest_text < old.longest_text):
            yield f"texts of over {new.longest_text} tokens were answered, and would be refused"


def _kinds(adapter: AdapterContract | None) -> str:
    return f"from {adapter.input} to {adapter.output}" if adapter else "from tensors to tensors"


def _described(node: Node) -> str:
    return f"{node.type} of {'any shape' if node.shape is None else format_shape(node.shape)}"


def _names(nodes: Sequence[Node]) -> str:
    return listed(each.name for each in nodes)
