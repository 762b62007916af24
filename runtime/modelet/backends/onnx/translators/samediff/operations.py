"""The operations that are translated."""

from modelet.backends.onnx.translators import activations
from modelet.backends.onnx.translators.samediff import elementwise as each
from modelet.backends.onnx.translators.samediff import layers, layout, reductions, windows
from modelet.backends.onnx.translators.samediff.elementwise import (
    activation,
    pairwise,
    unary,
    with_scalar,
)
from modelet.backends.onnx.translators.samediff.reductions import reduction
from modelet.backends.onnx.translators.samediff.step import Translator
from modelet.backends.onnx.translators.samediff.stored import Family, Operation

CUSTOM: dict[str, Translator] = {
    "mmul": layers.matmul,
    "matmul": layers.matmul,
    "xw_plus_b": layers.linear,
    "relu_layer": layers.relu_layer,
    "biasadd": layers.bias_add,
    "softmax": layers.softmax("Softmax"),
    "log_softmax": layers.softmax("LogSoftmax"),
    "standardize": layers.standardize,
    "layer_norm": layers.layer_norm,
    "batchnorm": layers.batch_norm,
    "add": pairwise("Add"),
    "subtract": pairwise("Sub"),
    "multiply": pairwise("Mul"),
    "divide": pairwise("Div"),
    "realdiv": pairwise("Div"),
    "reversesubtract": pairwise(each.reverse("Sub")),
    "reversedivide": pairwise(each.reverse("Div")),
    "squaredsubtract": pairwise(each.squared_difference),
    "maximum": pairwise("Max"),
    "minimum": pairwise("Min"),
    "Pow": pairwise("Pow"),
    "mergeadd": each.merge("Add"),
    "mergemax": each.merge("Max"),
    "mergeavg": each.merge_average,
    "elu": unary(each.elu),
    "prelu": each.prelu,
    "thresholdedrelu": unary(each.thresholded_relu),
    "clipbyvalue": unary(each.clip),
    "ClipByValue": unary(each.clip),
    "identity": each.identity,
    "stop_gradient": each.identity,
    "cast": each.cast,
    "argmax": reductions.position("ArgMax"),
    "argmin": reductions.position("ArgMin"),
    "reshape": layout.reshape,
    "permute": layout.permute,
    "transpose": layout.permute,
    "squeeze": layout.squeeze,
    "expand_dims": layout.expand_dims,
    "concat": layout.concat,
    "stack": layout.stack,
    "gather": layout.gather,
    "conv2d": windows.convolution(2),
    "conv3dnew": windows.convolution(3),
    "maxpool2d": windows.pooling("MaxPool", 2),
    "maxpool3dnew": windows.pooling("MaxPool", 3),
    "avgpool2d": windows.pooling("AveragePool", 2),
}

# ND4J has renumbered these before, so the stored name must agree with the number.
NUMBERED: dict[int, dict[tuple[int, str], Translator]] = {
    Family.SCALAR: {
        (0, "add_scalar"): with_scalar("Add"),
        (1, "sub_scalar"): with_scalar("Sub"),
        (2, "mul_scalar"): with_scalar("Mul"),
        (3, "div_scalar"): with_scalar("Div"),
        (4, "rdiv_scalar"): with_scalar(each.reverse("Div")),
        (5, "rsub_scalar"): with_scalar(each.reverse("Sub")),
        (6, "max_scalar"): with_scalar("Max"),
        (13, "scalar_min"): with_scalar("Min"),
        (31, "pow"): with_scalar("Pow"),
        (35, "leakyrelu"): with_scalar(each.leaky_relu),
        (39, "relu"): with_scalar(each.relu),
        (40, "relu6"): with_scalar(each.relu6),
        (41, "step"): with_scalar(each.is_above),
    },
    Family.TRANSFORM_SAME: {
        (0, "abs"): unary("Abs"),
        (1, "sign"): unary("Sign"),
        (3, "neg"): unary("Neg"),
        (6, "cube"): activation(activations.cube),
        (7, "oneminus"): unary(each.one_minus),
        (11, "Reciprocal"): unary("Reciprocal"),
        (12, "square"): unary(each.square),
        (17, "ceil"): unary("Ceil"),
        (18, "floor"): unary("Floor"),
    },
    Family.TRANSFORM_FLOAT: {
        (1, "sqrt"): unary("Sqrt"),
        (3, "rsqrt"): unary(each.reciprocal_root),
    },
    Family.TRANSFORM_STRICT: {
        (22, "cos"): unary("Cos"),
        (23, "exp"): unary("Exp"),
        (24, "log"): unary("Log"),
        (26, "sigmoid"): activation(activations.sigmoid),
        (27, "sin"): unary("Sin"),
        (28, "softplus"): activation(activations.softplus),
        (29, "tanh"): unary("Tanh"),
        (33, "hardtanh"): activation(activations.hard_tanh),
        (34, "softsign"): activation(activations.softsign),
        (36, "hard_sigmoid"): activation(activations.hard_sigmoid),
        (37, "rational_tanh"): activation(activations.rational_tanh),
        (38, "rectified_tanh"): activation(activations.rectified_tanh),
        (42, "selu"): activation(activations.selu),
        (43, "swish"): activation(activations.swish),
        (44, "log1p"): unary(each.log1p),
        (45, "erf"): unary("Erf"),
        (49, "logsigmoid"): unary(each.log_sigmoid),
        (53, "gelu"): activation(activations.gelu),
        (55, "precise_gelu"): unary(each.precise_gelu),
        (57, "mish"): activation(activations.mish),
    },
    Family.REDUCE_SAME: {
        (0, "reduce_sum"): reduction("ReduceSum"),
        (1, "reduce_max"): reduction("ReduceMax"),
        (2, "reduce_min"): reduction("ReduceMin"),
        (3, "reduce_prod"): reduction("ReduceProd"),
    },
    Family.REDUCE_FLOAT: {
        (0, "reduce_mean"): reduction("ReduceMean"),
        (2, "reduce_norm1"): reduction("ReduceL1"),
        (3, "reduce_norm2"): reduction("ReduceL2"),
        (4, "reduce_normmax"): reduction("ReduceMax", of_magnitudes=True),
        (7, "reduce_sqnorm"): reduction("ReduceSumSquare"),
    },
    Family.SUMMARY: {(0, "var"): reductions.variance, (1, "std"): reductions.deviation},
    Family.INDEX_REDUCE: {
        (0, "imax"): reductions.position("ArgMax"),
        (1, "imin"): reductions.position("ArgMin"),
    },
    # The plain "dropout" is not here: it scales nothing back, so leaving it out is no answer.
    Family.RANDOM: {(2, "dropout_inverted"): unary(each.inverted_dropout)},
}


def translator_of(operation: Operation) -> Translator | None:
    if operation.family == Family.CUSTOM:
        return CUSTOM.get(operation.name)
    return NUMBERED.get(operation.family, {}).get((operation.number, operation.name))
