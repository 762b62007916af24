"""`modelet init`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from modelet.cli.options import (
    AllowPickleOption,
    EntrypointOption,
    FileOption,
    MissingValueOption,
    NormalizerOption,
    PackageOption,
    TruncateOption,
)

EXAMPLES = (
    "modelet init model.onnx --output service.yaml",
    "modelet init hf://sentence-transformers/all-MiniLM-L6-v2 | kubectl apply -f -",
    "modelet init ./resnet --uri s3://models/resnet --name resnet",
)


def init(
    target: Annotated[
        str, Argument(metavar="TARGET", help="A model, a folder of models, or a URI.")
    ],
    name: Annotated[
        str | None, Option(help="The resource's name.", show_default="the model's")
    ] = None,
    file: FileOption = None,
    entrypoint: EntrypointOption = None,
    allow_pickle: AllowPickleOption = False,
    missing_value: MissingValueOption = None,
    normalizer: NormalizerOption = None,
    truncate: TruncateOption = False,
    package: PackageOption = None,
    uri: Annotated[
        str | None,
        Option("--uri", metavar="URI", help="Where a cluster finds a copy of TARGET."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write this new file, with a path relative to it."),
    ] = None,
) -> None:
    """Print an InferenceService for a model.

    It has comments, and the adapter and labels that the model's folder suggests.
    """
    from modelet.cli.description import describe
    from modelet.cli.init.template import render
    from modelet.cli.target import is_resource_file, read_target
    from modelet.errors import InvalidSpec
    from modelet.spec import InferenceService

    if is_resource_file(target):
        raise InvalidSpec(f"`modelet init` writes a file such as {target}. Give it the model.")
    wanted = read_target(
        target,
        file=file,
        entrypoint=entrypoint,
        allow_pickle=allow_pickle,
        missing_value=missing_value,
        normalizer=normalizer,
        truncate=truncate,
        packages=package,
    )
    description = describe(replace(wanted, suggests_outputs=True), name=name)
    if uri:
        description.model["uri"] = uri
    elif output and "://" not in target:
        description.model["uri"] = os.path.relpath(target, output.absolute().parent)
    InferenceService.parse(description.resource)
    text = render(description, with_digest=not uri)
    if output is None:
        print(text, end="")
        return
    try:
        with output.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InvalidSpec(f"Cannot write {output}: {error.strerror}.") from error
