"""Translates a SameDiff graph from its FlatBuffers file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from modelet.backends.onnx.translators.graph_writer import GraphWriter, build_graph
from modelet.backends.onnx.translators.samediff.flatbuffer import Damaged
from modelet.backends.onnx.translators.samediff.part import Part
from modelet.backends.onnx.translators.samediff.selection import likely_outputs
from modelet.backends.onnx.translators.samediff.stored import StoredGraph, read_graph
from modelet.errors import ModelLoadFailed, listed, quoted
from modelet.model import TranslationOptions

_NO_OUTPUTS = "A SameDiff file does not say what its outputs are"


def translate(source: Path, target: Path, options: TranslationOptions) -> None:
    """Writes `target`, and the weights beside it as `<target>.data`. Raises ModelLoadFailed."""
    try:
        stored = read_graph(source)
        named = list(dict.fromkeys((*options.outputs, *options.further_outputs)))
        outputs = named or _suggested_outputs(stored, options)
        _require_variables(stored, (*options.inputs, *outputs), source.name)
        _write(Part(stored, options.inputs, outputs), target, is_suggested=not named)
    except Damaged as error:
        raise ModelLoadFailed(
            f"{source.name} is cut off, damaged or no SameDiff file: {error}. Copy it again, or "
            "save it again with SameDiff's asFlatFile."
        ) from None


def _suggested_outputs(stored: StoredGraph, options: TranslationOptions) -> list[str]:
    likely = likely_outputs(stored)
    if not (likely and options.suggests_outputs):
        raise ModelLoadFailed(
            f"{_NO_OUTPUTS}. Name them in spec.model.orderedOutputNodes, in a file such as "
            f"`modelet init` writes. The likely ones are {listed(likely)}."
        )
    return likely


def _require_variables(stored: StoredGraph, names: Iterable[str], file: str) -> None:
    for name in names:
        if name not in stored.variables:
            placeholders = (key for key, each in stored.variables.items() if each.is_placeholder)
            raise ModelLoadFailed(
                f"{file} has no variable {quoted(name)}. Its placeholders are "
                f"{listed(placeholders)}, and its likely outputs {listed(likely_outputs(stored))}."
            )


def _write(part: Part, target: Path, *, is_suggested: bool) -> None:
    part.free_rows()
    *narrower, widest = part.float_types() or [np.dtype(np.float32)]

    def build(graph: GraphWriter) -> None:
        if is_suggested:
            graph.note(
                f"{_NO_OUTPUTS}, so these are the likely ones. It is served only once "
                "orderedOutputNodes names them."
            )
        for kind in narrower:
            if kind != graph.float_type:
                graph.note(f"The model's {kind.name} parts run in {graph.float_type.name}.")
        part.write(graph)

    build_graph(target, widest, build)
