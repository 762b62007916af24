"""What the proof takes on trust, what it ignores, and how it explains itself."""

import numpy as np
import onnx

from modelet.backends.onnx.rows import row_dependence
from tests.support.onnx_rows import INDICES, merging_is_harmless, model, session, verdict


def test_the_reason_names_the_operator_the_node_and_what_it_does():
    proto = model("[q] y, s, z = DynamicQuantizeLinear(x)")

    assert (
        verdict(proto) == "DynamicQuantizeLinear (node 'q') takes its scale from all rows together"
    )


def test_an_unknown_operator_is_refused_even_where_it_reads_no_rows():
    proto = model("b = com.foo.Bar() y = Add(x, b)")

    assert verdict(proto).startswith("com.foo.Bar (the node that makes 'b') is an operator that")


def test_only_the_nodes_behind_the_wanted_outputs_matter():
    proto = model("hidden = Relu(x) y = Softmax <axis = 0> (hidden)")

    assert verdict(proto, ["hidden"]) is None
    assert verdict(proto, ["hidden", "y"]).startswith("Softmax")


def test_nodes_may_come_in_any_order():
    proto = model("y = Neg(h) h = Relu(x)")

    assert verdict(proto) is None
    assert merging_is_harmless(proto)


def test_an_input_without_rows_must_not_line_up_with_them():
    body, other = "y = Add(x, t)", ", float[N,4] t"

    assert verdict(model(body, more_inputs=", float[4] t")) is None
    assert verdict(model(body, more_inputs=other)).startswith("Add")
    assert (
        row_dependence(model(body, more_inputs=other), row_inputs=["x", "t"], outputs=["y"]) is None
    )


def test_a_weight_that_a_request_can_replace_is_not_trusted():
    proto = model("y = CumSum(x, {int64: 1})", more_inputs=", int64 c0")

    assert not merging_is_harmless(proto, shared={"c0": np.array(0)})
    assert verdict(proto).startswith("CumSum")


def test_a_declared_shape_proves_nothing():
    proto = model("t = Transpose(x) y = Softmax(t)", x="float[N,S]")
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("t", 1, ["N", "S"]))

    assert verdict(proto).startswith("Softmax")


def test_a_row_count_declared_as_fixed_is_refused_because_the_optimiser_builds_it_in():
    proto = model("h = Relu(x) s = Shape(h) y = ConstantOfShape(s)")
    assert verdict(proto) is None

    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("h", 1, [1, 4]))

    assert not merging_is_harmless(proto)
    assert "declared as fixed" in verdict(proto)


def test_a_flat_index_that_can_reach_the_next_row_is_refused():
    proto = model(INDICES + "h = ReduceMax(x, {int64 1}) i = Add(row, place) y = Gather(h, i)")

    assert verdict(proto).startswith("Gather")


def test_external_weights_are_not_read_and_the_model_is_not_changed():
    proto = model("y = Mul(x, {float 1,2,3,4})")
    [weight] = proto.graph.initializer
    weight.ClearField("float_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="absent.bin")
    before = proto.SerializeToString()

    assert verdict(proto) is None
    assert proto.SerializeToString() == before


def test_a_node_that_loads_but_cannot_run_is_refused_without_an_exception():
    proto = model("y = CumSum(x, {int64: 7})")
    session(proto)

    assert verdict(proto).startswith("CumSum")
