"""`modelet score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from modelet.cli.options import (
    AllowPickleOption,
    DeviceOption,
    EntrypointOption,
    FileOption,
    MissingValueOption,
    ModelUriOption,
    NormalizerOption,
    PackageOption,
    TruncateOption,
)
from modelet.errors import InvalidSpec

EXAMPLES = (
    "modelet score model.json orders.csv -o scores.csv --keep order_id",
    "modelet score service.yaml orders.parquet -o scores.parquet --signature predict_proba",
    "modelet score fraud orders.jsonl -o scores.jsonl --url https://fraud.example.com",
)


def score(
    target: Annotated[
        str,
        Argument(
            metavar="TARGET",
            help="An InferenceService file, a model or a URI. With --url, also a model's name.",
        ),
    ],
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A .csv, .tsv, .parquet or .jsonl file.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Its suffix picks the format.")
    ],
    signature: Annotated[
        str, Option(metavar="NAME", help="Such as predict_proba.", show_default="serving_default")
    ] = "",
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this column to the output. May be repeated."),
    ] = None,
    header: Annotated[
        bool | None, Option(help="Whether a CSV's first row is a header, where that is unclear.")
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Score on this running service.")
    ] = None,
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="The service's bearer token.", show_default="$MODELET_TOKEN"),
    ] = None,
    concurrency: Annotated[
        int, Option(min=1, max=256, help="How many requests are under way at once.")
    ] = 8,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Which model, if the target has several.")
    ] = None,
    file: FileOption = None,
    entrypoint: EntrypointOption = None,
    model_uri: ModelUriOption = None,
    device: DeviceOption = None,
    allow_pickle: AllowPickleOption = False,
    missing_value: MissingValueOption = None,
    normalizer: NormalizerOption = None,
    truncate: TruncateOption = False,
    package: PackageOption = None,
) -> None:
    """Score each row of a file, here or on a running service.

    The output has a row for each row of the input, in the same order. It appears once it is whole.
    """
    from modelet.cli.score.local import LocalService
    from modelet.cli.score.remote import RemoteService, name_on_service
    from modelet.cli.score.run import Job, run
    from modelet.cli.target import read_target

    job = Job(source, output, signature, list(dict.fromkeys(keep or ())), header, concurrency)
    if url is None:
        if token_file:
            raise InvalidSpec("--token-file has no effect without --url.")
        wanted = read_target(
            target,
            file=file,
            entrypoint=entrypoint,
            model_uri=model_uri,
            device=device,
            allow_pickle=allow_pickle,
            missing_value=missing_value,
            normalizer=normalizer,
            truncate=truncate,
            packages=package,
        )
        wanted.say_what_is_not_run()
        run(job, lambda: LocalService(wanted, model))
    elif missing_value is not None or any(
        (file, entrypoint, model_uri, device, allow_pickle, package, normalizer, truncate)
    ):
        raise InvalidSpec("With --url no model is loaded here. Leave out the flags that load one.")
    else:
        name = model or name_on_service(target)
        run(job, lambda: RemoteService(url, name, token_file, concurrency))
