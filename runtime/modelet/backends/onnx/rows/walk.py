"""Carries the proof through a graph, its branches and its functions, and words its outcome.

If and Scan keep rows apart when their bodies do and the rows do not steer them.
"""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

import onnx

from modelet.backends.onnx.graph import reads
from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.sizes import ROWS, row_degree, unknown_size
from modelet.backends.onnx.rows.step import MALFORMED, outputs_of
from modelet.backends.onnx.rows.tensors import (
    NotProven,
    Shape,
    Tensor,
    constant,
    declared_shape,
    row_axis,
    same_rows,
)
from modelet.errors import quoted

# onnxruntime prefers its own kernel to a function of the same name.
_BUILT_IN_DOMAINS = ("ai.onnx", "com.microsoft", "com.ms.")


class _Unproven(Exception):
    """The message is the whole reason."""


def row_dependence(
    model: onnx.ModelProto,
    *,
    row_inputs: Collection[str],
    outputs: Collection[str],
    unfed: Collection[str] = (),
) -> str | None:
    """None if row i of each output depends only on row i of `row_inputs`; else a reason.

    `row_inputs` are joined along axis 0. Their other axes, and all other inputs, must be the same
    in the requests that are merged. `outputs` may name any tensor of the main graph. `unfed` has
    the inputs that keep their stored default in those requests.
    """
    for value in model.graph.input:
        if value.name in row_inputs and not declared_shape(value):
            return f"The input {quoted(value.name)} declares no axis for rows"
    scope = _main_scope(model, row_inputs, unfed)
    try:
        results = scope.run(model.graph, list(outputs))
    except _Unproven as error:
        return str(error)
    for name, result in zip(outputs, results, strict=True):
        if result.numbers_rows:
            return f"{_maker(model, name)} makes {quoted(name)} from each row's place in the batch"
        if not result.shape or result.shape[0] != ROWS:
            return f"{_maker(model, name)} does not give {quoted(name)} one entry for each row"
    return None


def proven_tensors(model: onnx.ModelProto, row_inputs: Collection[str]) -> Mapping[str, Tensor]:
    """All that the proof reaches, going on past the nodes at which it fails."""
    scope = _main_scope(model, row_inputs, {value.name for value in model.graph.input})
    for node in model.graph.node:
        with suppress(_Unproven, NotProven, *MALFORMED):
            scope.tensors.update(zip(node.output, scope.outputs(node), strict=False))
    return scope.tensors


def _main_scope(
    model: onnx.ModelProto, row_inputs: Collection[str], unfed: Collection[str]
) -> "_Scope":
    tensors = _weights(model.graph)
    for value in model.graph.input:
        shape = declared_shape(value)
        if value.name in row_inputs and shape:
            tensors[value.name] = Tensor((ROWS, *shape[1:]))
        # From IR version 4, a weight that is also an input is only a default.
        elif value.name not in tensors or (model.ir_version >= 4 and value.name not in unfed):
            tensors[value.name] = Tensor(shape)
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    return _Scope(tensors, _opsets(model.opset_import), functions)


@dataclass(frozen=True)
class _Scope:
    tensors: MutableMapping[str, Tensor]
    opsets: Mapping[str, int]
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    call_attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)

    def run(self, body: onnx.GraphProto | onnx.FunctionProto, wanted: list[str]) -> list[Tensor]:
        ends = body.output if isinstance(body, onnx.GraphProto) else ()
        declared = {value.name: value for value in (*body.value_info, *ends)}
        for proto in _needed(body.node, wanted):
            try:
                for name in declared.keys() & proto.input:
                    _check_declaration(declared[name], self._tensor(name))
                results = self.outputs(proto)
            except NotProven as refusal:
                raise _Unproven(f"{_described(proto)} {refusal}") from None
            except MALFORMED as error:
                raise _Unproven(f"{_described(proto)} seems to be malformed") from error
            self.tensors.update(zip(proto.output, results, strict=False))
        return [self._tensor(name) for name in wanted]

    def _tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise _Unproven(f"Modelet cannot tell where the tensor {quoted(name)} comes from")
        return self.tensors[name]

    def outputs(self, proto: onnx.NodeProto) -> list[Tensor]:
        attributes = {each.name: each for each in proto.attribute if not each.ref_attr_name}
        for each in proto.attribute:
            if each.ref_attr_name in self.call_attributes:
                attributes[each.name] = self.call_attributes[each.ref_attr_name]
        node = Node(
            operator=_operator(proto),
            opset=self.opsets.get(_domain(proto.domain), 0),
            attributes=attributes,
            inputs={at: self._tensor(name) for at, name in enumerate(proto.input) if name},
            output_count=len(proto.output),
        )
        function = self.functions.get((proto.domain, proto.op_type, proto.overload))
        if function and proto.domain and not proto.domain.startswith(_BUILT_IN_DOMAINS):
            return self._call(function, node)
        if node.operator == "If":
            return _branch(node, self)
        if node.operator == "Scan":
            return _scan(node, self)
        return outputs_of(node)

    def _call(self, function: onnx.FunctionProto, node: Node) -> list[Tensor]:
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        scope = replace(
            self,
            tensors={function.input[at]: tensor for at, tensor in node.inputs.items()},
            # onnxruntime inlines the body, so the model's versions decide what it means.
            opsets={**_opsets(function.opset_import), **self.opsets},
            call_attributes={**defaults, **node.attributes},
        )
        return scope.run(function, list(function.output))

    def run_subgraph(self, graph: onnx.GraphProto, arguments: Sequence[Tensor]) -> list[Tensor]:
        names = [value.name for value in graph.input]
        own = _weights(graph) | dict(zip(names, arguments, strict=True))
        scope = replace(self, tensors=ChainMap(own, self.tensors))
        return scope.run(graph, [value.name for value in graph.output])


def _check_declaration(value: onnx.ValueInfoProto, tensor: Tensor) -> None:
    """onnxruntime's optimiser believes declared shapes, and would build that row count in."""
    for declared, size in zip(declared_shape(value) or (), tensor.shape or (), strict=False):
        if isinstance(declared, int) and row_degree(size):
            raise NotProven(
                f"reads {quoted(value.name)}, whose number of rows is declared as fixed"
            )


def _needed(nodes: Sequence[onnx.NodeProto], wanted: Iterable[str]) -> Iterator[onnx.NodeProto]:
    """The nodes that `wanted` depends on, inputs first: onnxruntime accepts them in any order."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    depends_on: dict[int, list[int]] = {}
    pending = [makers[name] for name in wanted if name in makers]
    while pending:
        if (at := pending.pop()) not in depends_on:
            depends_on[at] = [makers[name] for name in reads(nodes[at]) if name in makers]
            pending += depends_on[at]
    return (nodes[at] for at in TopologicalSorter(depends_on).static_order())


def _weights(graph: onnx.GraphProto) -> dict[str, Tensor]:
    sparse = {each.values.name: Tensor(tuple(each.dims)) for each in graph.sparse_initializer}
    return sparse | {each.name: constant(each) for each in graph.initializer}


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _operator(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if _domain(node.domain) else node.op_type


def _described(node: onnx.NodeProto) -> str:
    if node.name:
        return f"{_operator(node)} (node {quoted(node.name)})"
    return f"{_operator(node)} (the node that makes {quoted(next(filter(None, node.output), ''))})"


def _maker(model: onnx.ModelProto, name: str) -> str:
    return next((_described(node) for node in model.graph.node if name in node.output), "The model")


def _branch(node: Node, scope: _Scope) -> list[Tensor]:
    condition = node.inputs[0]
    if not condition.is_shared:
        raise NotProven("chooses one branch for all rows together")
    then, otherwise = node.attribute("then_branch"), node.attribute("else_branch")
    if condition.elements is not None and list(condition.elements.flat) in ([True], [False]):
        return scope.run_subgraph(then if condition.elements.item() else otherwise, [])
    return list(map(_either, scope.run_subgraph(then, []), scope.run_subgraph(otherwise, [])))


def _either(one: Tensor, other: Tensor) -> Tensor:
    if one.is_shared and other.is_shared:
        return Tensor(one.shape if one.shape == other.shape else None)
    same_rows(_shape(one), _shape(other))
    pairs = zip(_shape(one), _shape(other), strict=True)
    return Tensor(tuple(left if left == right else unknown_size() for left, right in pairs))


def _scan(node: Node, scope: _Scope) -> list[Tensor]:
    """By induction: one pass through the body leaves the state as it was described before."""
    axes = [*node.attribute("scan_input_axes", []), *node.attribute("scan_output_axes", [])]
    if node.opset < 9 or any(axes):
        raise NotProven("scans along an axis that Modelet does not follow")
    shapes = list(map(_shape, node.inputs.values()))
    state_count = len(shapes) - node.attribute("num_scan_inputs")
    states, scanned = shapes[:state_count], shapes[state_count:]
    if any(row_axis(shape) == 0 for shape in scanned):
        raise NotProven("steps from one row to the next")

    arguments = [Tensor(shape) for shape in (*states, *(shape[1:] for shape in scanned))]
    results = list(map(_shape, scope.run_subgraph(node.attribute("body"), arguments)))
    if results[:state_count] != states:
        raise NotProven("has a state that changes shape from step to step")
    stacked = [(scanned[0][0], *shape) for shape in results[state_count:]]
    return [Tensor(shape) for shape in (*states, *stacked)]


def _shape(tensor: Tensor) -> Shape:
    if tensor.counts_rows or tensor.numbers_rows:
        raise NotProven("passes the number of rows, or their places, through a subgraph")
    if tensor.shape is None:
        raise NotProven("has a subgraph whose shapes Modelet cannot work out")
    return tensor.shape
