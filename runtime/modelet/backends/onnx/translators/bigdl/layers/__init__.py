"""The layers that are translated, in a file for each family. BigDL's own answers check each."""

from modelet.backends.onnx.translators.bigdl.layers import (  # noqa: F401 - Each fills the table.
    axes,
    containers,
    dense,
    elementwise,
    recurrent,
    reshaping,
    tables,
    windows,
)
