"""`modelet export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from modelet.cli.options import FileOption, ModelUriOption, NormalizerOption, TargetArgument

EXAMPLES = (
    "modelet export hf://intfloat/e5-small-v2 --file model.safetensors -o model.onnx",
    "modelet export ./reranker -o exported",
    "modelet export iris.zip --normalizer Apply -o iris.onnx",
)


def export(
    target: TargetArgument,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="An .onnx file, or a new folder for the graph, its tokenizer and its settings. "
            "A SavedModel needs a folder.",
        ),
    ],
    file: FileOption = None,
    normalizer: NormalizerOption = None,
    model_uri: ModelUriOption = None,
) -> None:
    """Write the ONNX graph or SavedModel that Modelet builds from a model of another format."""
    from modelet.cli.export.run import write_graph
    from modelet.cli.target import read_target

    write_graph(read_target(target, file=file, normalizer=normalizer, model_uri=model_uri), output)
