"""Translates a SameDiff graph from its FlatBuffers file."""

from pathlib import Path

import numpy as np

from modelet.backends.onnx.translators.graph_writer import GraphWriter, build_graph
from modelet.backends.onnx.translators.samediff.flatbuffer import Damaged
from modelet.backends.onnx.translators.samediff.part import Part
from modelet.backends.onnx.translators.samediff.selection import likely_outputs
from modelet.backends.onnx.translators.samediff.stored import StoredGraph, read_graph
from modelet.errors import ModelLoadFailed, listed, quoted
from modelet.model import TranslationOptions


def translate(source: Path, target: Path, options: TranslationOptions) -> None:
    """Writes `target`, and the weights beside it as `<target>.data`. Raises ModelLoadFailed."""
    try:
        _write(_choose_part(read_graph(source), options, source.name), target)
    except Damaged as error:
        raise ModelLoadFailed(
            f"{source.name} is cut off, damaged or no SameDiff file: {error}. Copy it again, or "
            "save it again with SameDiff's asFlatFile."
        ) from None


def _choose_part(stored: StoredGraph, options: TranslationOptions, file: str) -> Part:
    outputs = list(dict.fromkeys((*options.outputs, *options.further_outputs)))
    if not outputs:
        raise ModelLoadFailed(
            f"{file} is a SameDiff graph, which does not say what its outputs are. Name them in "
            f"spec.model.orderedOutputNodes. The likely ones are {listed(likely_outputs(stored))}."
        )
    for name in (*options.inputs, *outputs):
        if name not in stored.variables:
            placeholders = (key for key, each in stored.variables.items() if each.is_placeholder)
            raise ModelLoadFailed(
                f"{file} has no variable {quoted(name)}. Its placeholders are "
                f"{listed(placeholders)}, and its likely outputs {listed(likely_outputs(stored))}."
            )
    return Part(stored, options.inputs, outputs)


def _write(part: Part, target: Path) -> None:
    part.free_rows()
    *narrower, widest = part.float_types() or [np.dtype(np.float32)]

    def build(graph: GraphWriter) -> None:
        for kind in narrower:
            if kind != graph.float_type:
                graph.note(f"The model's {kind.name} parts run in {graph.float_type.name}.")
        part.write(graph)

    build_graph(target, widest, build)
