"""Operators that compute each element from the elements in the same place."""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.table import ANY, rule
from modelet.backends.onnx.rows.tensors import NotProven, Shape, broadcast


@rule("""
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp Floor
    Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal
    RegexFullMatch Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan
    Tanh ThresholdedRelu ai.onnx.ml.Binarizer ai.onnx.ml.CategoryMapper ai.onnx.ml.LabelEncoder
    com.microsoft.Gelu com.microsoft.QuickGelu
""")
@rule("Dropout")  # Training mode is refused earlier, with the other random operators.
@rule("CastLike", rows=ANY, sizes=(1,))
def unary(node: Node) -> Shape:
    return node.shape()


@rule(
    """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow PRelu StringConcat Sub Sum Where Xor
    """,
    rows=ANY,
)
@rule("com.microsoft.BiasGelu com.microsoft.FastGelu")
def broadcasting(node: Node) -> Shape:
    return broadcast(*node.shapes())


@rule("com.microsoft.QLinearAdd com.microsoft.QLinearMul", rows=(0, 3))
def quantized_broadcasting(node: Node) -> Shape:
    return broadcast(node.shape(0), node.shape(3))


@rule("""
    QuantizeLinear DequantizeLinear com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear
""")
def static_quantization(node: Node) -> Shape:
    if node.inputs[0].holds_rows and node.attribute("block_size"):
        raise NotProven("has a scale for each block of the batch")
    if node.shape(1) not in ((), (1,)):
        node.works_along([node.attribute("axis", 1)])
    return node.shape()


@rule("""
    DynamicQuantizeLinear com.microsoft.DynamicQuantizeMatMul com.microsoft.DynamicQuantizeLSTM
""")
def dynamic_quantization(node: Node) -> Shape:
    raise NotProven("takes its scale from all rows together")
