"""The inputs of a text model, and what is made from them alone."""

import numpy as np
from onnx import TensorProto

from modelet.backends.onnx.translators.graph_writer import GraphWriter
from modelet.backends.onnx.translators.transformers.network import ROWS

TOKENS = "sequence_length"
IDS = "input_ids"
MASK = "attention_mask"
TYPES = "token_type_ids"
# Beyond this many tokens, the scores of all heads together take gigabytes.
LONG_TEXT = 2048

# Finite, so a token with nothing to attend to gets an average, and not a NaN that would spread.
MASKED = float(np.finfo(np.float32).min)


def add_inputs(graph: GraphWriter, *, words: int, longest: int, types: int = 0) -> None:
    for name, count in ((IDS, words), (MASK, 2), (TYPES, types)):
        if count:
            graph.input(name, np.int64, [ROWS, TOKENS], below=count, longest=longest)


def positions(graph: GraphWriter) -> str:
    """[tokens], from 0."""
    return graph.node("Range", 0, graph.node("Gather", graph.node("Shape", IDS), 1), 1)


def positions_after_padding(graph: GraphWriter, pad: int) -> str:
    """[rows, tokens], as in fairseq: `pad` for that id, and counting on from it for the rest."""
    is_padding = graph.node("Equal", IDS, pad)
    counts = graph.node("Cast", graph.node("Not", is_padding), to=TensorProto.INT64)
    return graph.node("Add", graph.node("Mul", graph.node("CumSum", counts, 1), counts), pad)


def distances(graph: GraphWriter) -> str:
    """[tokens, tokens]: how far each key comes after each query."""
    keys = positions(graph)
    return graph.node("Sub", keys, graph.node("Unsqueeze", keys, [1]))


def mask_bias(graph: GraphWriter) -> str:
    """[rows, 1, 1, tokens], to add to the scores of attention."""
    is_real = graph.node("Cast", graph.node("Unsqueeze", MASK, [1, 2]), to=TensorProto.BOOL)
    return graph.node("Where", is_real, 0.0, MASKED)
