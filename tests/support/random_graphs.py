"""Grows random graphs, careless of which axis holds the rows, for the proof to be tested on."""

import math

from tests.support.onnx_rows import model, sample_rows, session, verdict

INPUTS = ["float[N]", "float[N,1]", "float[N,6]", "float[N,S]", "float[N,S,2]", "float[N,2,3,S]"]


def grow(random, *, steps):
    """A model whose outputs are all the views of its tensors that the proof accepts, or None."""
    options = {"x": random.choice(INPUTS), "opset": random.choice([12, 21, 21])}
    rows = sample_rows(model("y = Identity(x)", **options))
    shapes, body = {"x": rows.shape}, ""
    for index in range(steps):
        name = f"t{index}"
        step = _step(random, shapes, options["opset"]).replace("@", name) + "\n"
        proto = model(f"{body}{step} y = Identity({name})", **options)
        # Only the last node may be to blame: any other refusal ends the proof for all that follow.
        if not (verdict(proto) or "Identity").startswith("Identity"):
            continue
        try:
            [result] = session(proto, optimised=False).run(None, {"x": rows})
        except Exception:  # Many random steps are invalid.
            continue
        if 0 < result.size < 5000 and result.ndim < 6:
            body += step
            shapes[name] = result.shape

    body += "count = Shape(x) n = Gather(count, {int64 0}) flat = Concat <axis = 0> (n, {int64 -1})"
    views = []
    for name, shape in list(shapes.items())[1:]:
        for axis in range(len(shape)):
            order = [axis, *(other for other in range(len(shape)) if other != axis)]
            view = f"{name}_axis{axis}"
            body += f" {view} = Transpose <perm = {order}> ({name})"
            body += f" {view}_flat = Reshape({view}, flat)"
            views += [view, f"{view}_flat"]
    proto = model(body, **options)
    proven = [view for view in views if verdict(proto, [view]) is None]
    unused = set(views) - set(proven) - {view.removesuffix("_flat") for view in proven}
    for node in [node for node in proto.graph.node if node.output[0] in unused]:
        proto.graph.node.remove(node)
    del proto.graph.output[:]
    for view in proven:
        proto.graph.output.add(name=view)
    return proto if proven else None


def _step(random, shapes, opset):
    """Text for nodes that end in the tensor `@`."""
    pick = random.choice
    a, b = pick(list(shapes)[-3:]), pick(list(shapes))
    shape, rank = shapes[a], max(len(shapes[a]), 1)
    axis, flag = random.randrange(-rank, rank), pick([0, 1])

    def ints(*values):
        return f"{{int64 {','.join(map(str, values))}}}"

    def some(choices, count):
        return [pick(choices) for _ in range(count)]

    def weight(*dims):
        dims = dims or (1,)
        values = ",".join(f"{random.uniform(-1, 1):.2f}" for _ in range(math.prod(dims)))
        return f"@w = Reshape({{float {values}}}, {ints(*dims)}) "

    def with_axes(operator, attribute=""):
        if opset < 13:
            return f"@ = {operator} <axes = [{axis}] {attribute and ','} {attribute}> ({a})"
        return f"@ = {operator} {attribute and f'<{attribute}>'} ({a}, {ints(axis)})"

    def sizes(count, constants):
        """The vector `@z`, of constants and of lengths taken from a tensor."""
        text = f"@s = Shape({pick([a, a, b])}) "
        for at in range(count):
            length = f"Gather(@s, {ints(pick([0, 0, 1, -1, at]))})"
            arithmetic = pick(["Mul", "Mul", "Div", "Add", "Sub"])
            text += pick([
                f"@z{at} = {length} ",
                f"@z{at} = {length} ",
                f"@z{at} = Identity({ints(pick(constants))}) ",
                f"@z{at} = Identity({ints(pick(constants))}) ",
                f"@l{at} = {length} @m{at} = Gather(@s, {ints(pick([0, -1]))}) "
                f"@z{at} = {arithmetic}(@l{at}, {pick([f'@m{at}', ints(2)])}) ",
                f"@l{at} = {length} @e{at} = Equal(@l{at}, {ints(pick([-1, 1, 6]))}) "
                f"@z{at} = Where(@e{at}, {ints(2)}, @l{at}) ",
            ])  # fmt: skip
        return f"{text} @z = Concat <axis = 0> ({', '.join(f'@z{at}' for at in range(count))}) "

    def einsum():
        left, right = "ijklm"[: len(shape)], "".join(random.sample("ijklm", len(shapes[b])))
        right = pick([right, "ijklm"[: len(right)]])
        kept = [label for label in sorted(set(left + right)) if random.random() < 0.8]
        return f'@ = Einsum <equation = "{left},{right}->{"".join(kept)}"> ({a}, {b})'

    def lookup():
        text = f"""@s = Shape({a}) @n = Gather(@s, {{int64: {pick([0, 0, 0, -1])}}})
            @l = Gather(@s, {{int64: {pick([1, -1])}}}) @r = Range({{int64: 0}}, @n, {{int64: 1}})
            @u = Unsqueeze{"<axes = [1]> (@r)" if opset < 13 else f"(@r, {ints(1)})"} """
        return text + pick([
            f"@ = Gather <axis = {pick([0, axis])}> ({b}, @u)",
            f"@z = Mul(@u, {ints(0)}) @c = Concat <axis = -1> "
            f"({pick(['@u, @z', '@z, @u', '@u, @u'])}) @ = GatherND({b}, @c)",
            f"@p = Range({{int64: 0}}, @l, {{int64: 1}}) @m = Mul(@u, {pick(['@l', ints(2)])})"
            f"@i = Add(@p, @m) @f = Reshape({pick([a, b])}, {ints(-1)}) @ = Gather(@f, @i)",
        ])  # fmt: skip

    last = shape[-1] if shape and shape[-1] < 30 else 1
    channels = shape[1] if rank > 1 and shape[1] < 30 else 1
    space = max(rank - 2, 1)
    window = f"strides = {some([1, 2], space)}, pads = {some([0, 0, 1], 2 * space)}"
    indices = f"@g = Greater({b}, {{float: 0.123}}) @i = Cast <to = 7> (@g) "
    return pick([
        lambda: f"@ = {pick(['Tanh', 'Neg', 'Squeeze', 'Trilu', 'GlobalMaxPool'])}({a})",
        lambda: f"@ = {pick(['Add', 'Mul', 'Max', 'MatMul'])}({a}, {b})",
        lambda: weight(*some([1, 1, 2, 6], pick([1, 2, 3]))) + f"@ = Add({a}, @w)",
        lambda: weight(last, pick([1, 6])) + f"@ = MatMul({a}, @w)",
        lambda: weight(2, pick([2, 6])) + f"@ = MatMul(@w, {a})",
        lambda: f"@ = Gemm <transA = {flag}, transB = {pick([0, 1])}> ({a}, {b})",
        einsum,
        lookup,
        lambda: f"@ = Transpose <perm = {random.sample(range(rank), rank)}> ({a})",
        lambda: f"@ = Transpose({a})",
        lambda: f"@ = {pick(['Softmax', 'LpNormalization', 'Flatten'])} <axis = {axis}> ({a})",
        lambda: f"@ = {pick(['Softmax', 'Flatten', 'ReduceMax', 'ai.onnx.ml.Normalizer'])}({a})",
        lambda: with_axes(pick(["ReduceSum", "ReduceMax", "ReduceL2"]), f"keepdims = {flag}"),
        lambda: with_axes(pick(["Squeeze", "Unsqueeze"])),
        lambda: f"@ = CumSum({a}, {{int64: {axis}}})",
        lambda: f"@, @i = TopK <axis = {axis}> ({a}, {ints(pick([1, 2]))})",
        lambda: f"@ = Concat <axis = {axis}> ({a}, {pick([a, b])})",
        lambda: f"@o, @ = Split <axis = {axis} {', num_outputs = 2' * (opset > 17)}> ({a})",
        lambda: f"@ = Gather <axis = {axis}> ({a}, {pick(['{int64: 0}', ints(-1, 0)])})",
        lambda: indices + f"@ = {pick(['Gather', 'GatherElements'])} <axis = {axis}> ({a}, @i)",
        lambda: indices + weight(2, 6) + f"@ = {pick(['Gather', 'GatherElements'])}(@w, @i)",
        lambda: indices + f"@ = ScatterElements <axis = {axis}> ({a}, @i, {b})",
        lambda: indices + f"@ = OneHot <axis = {axis}> (@i, {ints(2)}, {{float 0,1}})",
        lambda: indices + f"@ = ai.onnx.ml.ArrayFeatureExtractor({pick([a, '{float 3,4}'])}, @i)",
        lambda: f"@ = Slice({a}, {ints(pick([0, 0, 1, -1, -9]))},"
                f"{ints(pick([1, 6, -1, -9, 2**63 - 1]))}, {ints(axis)},"
                f"{ints(pick([1, 1, 2, -1]))})",
        lambda: sizes(1, [2]) + f"@ = Slice({a}, {ints(0)}, @z, {ints(axis)})",
        lambda: f"@ = Pad({a}, {ints(*some([0, 0, 0, 1, -1], 2 * rank))})",
        lambda: f"@ = Reshape({a}, {ints(*random.sample([-1, *some([0, 1, 2, 3, 6], 2)], 3))})",
        lambda: f"@ = Reshape({a}, {ints(*pick([[-1], [-1, last], [last, -1], [0, -1]]))})",
        lambda: sizes(pick([2, 3]), [-1, -1, 0, 1, 2]) + f"@ = Reshape({a}, @z)",
        lambda: f"@s = Shape({b}) @ = Reshape({a}, @s)",
        lambda: sizes(pick([1, 2, 3]), [1, 1, 2]) + f"@ = Expand({a}, @z)",
        lambda: sizes(rank, [1, 1, 2]) + f"@ = Tile({a}, @z)",
        lambda: sizes(2, [1, 2]) + "@ = ConstantOfShape <value = float[1] {2}> (@z)",
        lambda: sizes(1, [2]) + f"@f = Cast <to = 1> (@z) @ = Mul({a}, @f)",
        lambda: sizes(rank, [1, 2]) + f'@ = Resize({a}, "", "", @z)',
        lambda: weight(2, channels, *some([1, 2], space)) + f"@ = Conv <{window}> ({a}, @w)",
        lambda: f"@ = AveragePool <kernel_shape = {[2] * space}, ceil_mode = {flag},"
                f"{window}> ({a})",
        lambda: weight(last) + f"@ = LayerNormalization <axis = {axis}> ({a}, @w)",
    ])()  # fmt: skip
