"""What TensorFlow knows of each operation, and the refusal of those that cannot run here."""

import re
from collections.abc import Iterable
from functools import cache

from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.python.framework import op_def_registry

from modelet.errors import ModelLoadFailed, listed

_PYTHON_CALLBACKS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_LIBRARIES = {
    "TensorFlow Text": (
        r"TFText|TfText|Sentencepiece|Wordpiece|FastWordpiece|FastBertNormalize|CaseFoldUTF8"
        r"|NormalizeUTF8|RegexSplitWithOffsets|SentenceFragments|ConstrainedSequence|RougeL"
        r"|(Whitespace|UnicodeScript|SplitMerge)Tokenize|TokenizerFromLogits|MaxSpanningTree"
    ),
    "TensorFlow Decision Forests": r"SimpleML",
    "TensorFlow Addons": r"Addons>",
    "TensorFlow I/O": r"IO>",
    "TensorFlow Recommenders Addons": r"TFRA>",
    "ScaNN": r"Scann>",
}


@cache
def definition(op: str) -> OpDef | None:
    return op_def_registry.get(op)


def require_runnable(ops: Iterable[str]) -> None:
    ops = sorted(set(ops))
    if missing := [op for op in ops if definition(op) is None]:
        libraries = [
            name for name, start in _LIBRARIES.items() if any(re.match(start, op) for op in missing)
        ]
        origin = " and ".join(libraries) or "a custom library or a newer TensorFlow"
        raise ModelLoadFailed(
            f"The model needs the operation {listed(missing)}, from {origin}. This server has only "
            "TensorFlow's own operations. Export the model without it, and do that step in the "
            "client."
        )
    if callbacks := [op for op in ops if op in _PYTHON_CALLBACKS]:
        raise ModelLoadFailed(
            f"The model calls Python code through {listed(callbacks)}, and that code is not in the "
            "export. Replace tf.py_function and tf.numpy_function with TensorFlow operations."
        )


def require_cpu_kernels(ops: Iterable[str]) -> None:
    """For those that are sure to run. Inside a function, TensorFlow would notice only then."""
    if for_gpus := sorted({op for op in ops if op.startswith(("CudnnRNN", "Nccl"))}):
        raise ModelLoadFailed(
            f"The model needs the operation {listed(for_gpus)}, which runs only on a GPU. Export "
            "it again with no GPU visible."
        )
