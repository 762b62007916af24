"""onnxruntime's errors, made fit to show."""

import re

_CPP_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Load model from .*? failed:"
    r"|Exception during initialization: "
    r"|(\S*/)?\w+\.(cc|cpp|cu|h):\d+ "  # A place in the source, then the function's declaration:
    r"([\w:<>*&, ]*?\w::[^(]*\(.*?\)( const)?( \[with .*?\])? )?"
)
_DEVICE_FAULT = re.compile(r"(CUDA|CUDNN|CUBLAS) (failure|error)")
_NO_MEMORY = re.compile(r"bad_alloc|Failed to allocate")


def plain_words(error: Exception) -> str:
    return " ".join(_CPP_NOISE.sub("", str(error)[:4000]).split())[:1000].rstrip(".")


def is_device_fault(error: Exception) -> bool:
    """Whether the GPU or the memory failed, rather than an operator refusing its input."""
    return is_out_of_memory(error) or bool(_DEVICE_FAULT.search(str(error)))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))
