"""The files that become a SavedModel: Keras's, and TensorFlow's frozen graphs."""

import re
from pathlib import Path

from modelet.formats.base import ModelFormat, Translation
from modelet.formats.savedmodel import FORMAT as SAVED_MODEL
from modelet.formats.sniffing import head, mentions, zip_names

GRAPH_META = "graph_meta.json"
HDF5_START = b"\x89HDF\r\n"

# A first node: its length, and its name's. Then, after that name, its operation.
_NODE = re.compile(rb"\x0a[\x80-\xff]{0,4}[\0-\x7f]\x0a([\x80-\xff]?[\0-\x7f])")
_OPERATION = re.compile(rb"\x12[\x01-\x7f][A-Z_]")
# Keras writes its configuration before the weights, and a file of data may be huge.
_CONFIG_WITHIN = 2**26


def _is_keras(file: Path) -> bool:
    if head(file, len(HDF5_START)) == HDF5_START:
        return mentions(file, b"model_config", within=_CONFIG_WITHIN)
    return {"config.json", "model.weights.h5"} <= zip_names(file)


def _is_graph(file: Path) -> bool:
    start = head(file)
    if not (node := _NODE.match(start)):
        return False
    length = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(node[1]))
    return bool(_OPERATION.match(start, node.end() + length))


KERAS = ModelFormat(
    name="Keras",
    backend=SAVED_MODEL.backend,
    runs_code=False,
    has_signatures=True,
    is_translated_file=True,
    rivals_table=True,
    suffixes=(".keras", ".h5", ".hdf5"),
    recognises=_is_keras,
    translation=Translation(
        function="modelet.backends.savedmodel.translators.keras_file:translate",
        into="SavedModel",
        unpacks=".*",
    ),
)
GRAPH_DEF = ModelFormat(
    name="GraphDef",
    backend=SAVED_MODEL.backend,
    runs_code=False,
    has_signatures=True,
    is_translated_file=True,
    suffixes=(".pb", ".graphdef"),
    recognises=_is_graph,
    companions=lambda model: [GRAPH_META] if model.with_name(GRAPH_META).is_file() else [],
    usual_companions=lambda model, name: [GRAPH_META],
    optional_parts=(GRAPH_META,),
    translation=Translation(
        function="modelet.backends.savedmodel.translators.frozen_graph:translate",
        into="SavedModel",
        reads=("inputs", "outputs", "further_outputs"),
    ),
)
