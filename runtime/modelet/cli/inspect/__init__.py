"""`modelet inspect`."""

import json
from dataclasses import replace
from typing import Annotated

from typer import Option

from modelet.cli.options import (
    AllowPickleOption,
    DeviceOption,
    EntrypointOption,
    FileOption,
    MissingValueOption,
    ModelUriOption,
    NormalizerOption,
    PackageOption,
    TargetArgument,
)

EXAMPLES = (
    "modelet inspect model.onnx",
    "modelet inspect hf://Xenova/all-MiniLM-L6-v2 --file onnx/model_quantized.onnx",
    "modelet inspect service.yaml --json | jq -r '.models[0].digest'",
)


def inspect(
    target: TargetArgument,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    file: FileOption = None,
    entrypoint: EntrypointOption = None,
    allow_pickle: AllowPickleOption = False,
    missing_value: MissingValueOption = None,
    normalizer: NormalizerOption = None,
    model_uri: ModelUriOption = None,
    device: DeviceOption = None,
    package: PackageOption = None,
) -> None:
    """Show what a model takes and gives.

    It is loaded as serve would load it. Shows its nodes, signatures, digest and adapter, and
    whether requests can be merged.
    """
    from modelet.cli.inspect.report import report_on
    from modelet.cli.inspect.table import print_report
    from modelet.cli.models import load
    from modelet.cli.target import read_target

    wanted = read_target(
        target,
        file=file,
        entrypoint=entrypoint,
        allow_pickle=allow_pickle,
        missing_value=missing_value,
        normalizer=normalizer,
        model_uri=model_uri,
        device=device,
        packages=package,
    )
    wanted.say_what_is_not_run()
    report = report_on(load(replace(wanted, suggests_outputs=wanted.is_bare)))
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
