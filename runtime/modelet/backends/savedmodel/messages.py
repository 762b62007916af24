"""TensorFlow's errors, made fit to show."""

import re

import tensorflow as tf

_NOISE = re.compile(
    r"\[\[.*?\]\]\s*$"  # The chain of nodes through which the error came.
    r"|\{\{function_node \S+\}\}"
    r"|^\s*File \".*\", line \d+.*$"
    r"|Stack trace for op definition:.*$"
    r"|\(defined at .*?\)",
    re.MULTILINE,
)


def plain_words(error: Exception) -> str:
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    return " ".join(_NOISE.sub("", text[:4000]).split())[:1000].rstrip(".")
