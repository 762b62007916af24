"""TensorFlow's errors, made fit to show."""

import re
from collections.abc import Collection

import tensorflow as tf

_NOISE = re.compile(
    r"\[\[.*?\]\]\s*$"  # The chain of nodes through which the error came.
    r"|\{\{function_node \S+\}\}"
    r"|^\s*File \".*\", line \d+.*$"
    r"|\S*dummy_file_name\S*|tf2xla conversion failed .*$"
    r"|Stack trace for op definition:.*$"
    r"|\(defined at .*?\)",
    re.MULTILINE,
)
# An operation refused its input.
# Kernels say "unimplemented" of a rank they do not take, and "data loss" of undecodable bytes.
REFUSALS = (
    tf.errors.InvalidArgumentError,
    tf.errors.OutOfRangeError,
    tf.errors.DataLossError,
    tf.errors.UnimplementedError,
    UnicodeDecodeError,  # In place of any error that quotes bytes of the request that are not text.
)
_NOT_FOR_THE_CPU = re.compile(
    r"^No OpKernel|^No registered|only (supports|supported for)( the)? ND?HWC"
    r"|is not among the platforms required"
)
_NODE = re.compile(r"\{\{node ([^}]+)\}\}")


def is_own_fault(error: Exception, unvarying: Collection[str]) -> bool:
    """Whether the operation fails for any request, though it may sound like a refusal."""
    if not isinstance(error, tf.errors.OpError):
        return False
    return bool(_NOT_FOR_THE_CPU.search(plain_words(error))) or failed_node(error) in unvarying


def failed_node(error: Exception) -> str | None:
    found = _NODE.search(error.message) if isinstance(error, tf.errors.OpError) else None
    return found[1] if found else None


def plain_words(error: Exception) -> str:
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    if isinstance(error, UnicodeDecodeError):
        text = error.object[:4000].decode(errors="backslashreplace")
    return " ".join(_NOISE.sub("", text[:4000]).split())[:1000].rstrip(".")
