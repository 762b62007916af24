"""`modelet replay`."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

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
from modelet.errors import InvalidSpec, prefixed

EXAMPLES = (
    "modelet replay captured/ next.onnx",
    "modelet replay s3://logs/fraud service.yaml --since 24h --min-agreement 0.98",
    "modelet replay s3://logs/fraud https://fraud.example.com --request-id 5f0c2a7e",
)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def replay(
    capture: Annotated[
        str,
        Argument(metavar="CAPTURE", help="A capture's folder or bucket, or a day or file of it."),
    ],
    target: Annotated[
        str,
        Argument(
            metavar="TARGET",
            help="An InferenceService file, a model, a URI, or a running service's URL.",
        ),
    ],
    request_id: Annotated[
        str | None, Option(metavar="ID", help="Show this one request, with both answers.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="AGE", help="Only records this new, as in 30m, 24h or 7d.")
    ] = None,
    requests: Annotated[
        int | None, Option(min=1, metavar="N", help="Only the newest N.", show_default="all")
    ] = None,
    min_agreement: Annotated[
        float, Option(min=0, max=1, metavar="SHARE", help="Exit with 1 if fewer agree.")
    ] = 1,
    absolute_tolerance: Annotated[
        float | None, Option(metavar="NUMBER", help="For floats.", show_default="0.00001")
    ] = None,
    relative_tolerance: Annotated[
        float | None, Option(metavar="NUMBER", help="For floats.", show_default="0.0001")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Only the records of this model or pipeline.")
    ] = None,
    grpc_url: Annotated[
        str | None,
        Option(metavar="URL", help="Where that service takes gRPC.", show_default="its own URL"),
    ] = None,
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="That service's bearer token.", show_default="$MODELET_TOKEN"),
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
    """Run recorded requests again, newest first, and show where the answers differ.

    A classifier agrees if it gives the same top label, and any other model within the tolerance.
    """
    from modelet.cli.replay.run import Job, run
    from modelet.cli.replay.targets import Here, There, is_service_url
    from modelet.cli.target import read_target
    from modelet.spec.checks import Tolerance
    from modelet.spec.replay import Replay

    given = {"absolute": absolute_tolerance, "relative": relative_tolerance}
    margins = {name: each for name, each in given.items() if each is not None}
    with prefixed("CAPTURE and the flags are checked as in spec.model.replay. ", InvalidSpec):
        Replay.parse({"uri": capture, "tolerance": margins})
    job = Job(capture, request_id, _time_ago(since), requests, min_agreement, model, as_json)
    if not is_service_url(target):
        if token_file or grpc_url:
            raise InvalidSpec(
                "--token-file and --grpc-url are for a TARGET that is a service's URL."
            )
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
        passes = run(job, lambda recorded: Here(wanted, recorded, margins))
    elif missing_value is not None or any(
        (file, entrypoint, model_uri, device, allow_pickle, package, normalizer, truncate)
    ):
        raise InvalidSpec("With a URL no model is loaded here. Leave out the flags that load one.")
    else:
        passes = run(job, lambda _: There(target, grpc_url, token_file, Tolerance.parse(margins)))
    if not passes:
        raise Exit(1)


def _time_ago(age: str | None) -> datetime | None:
    if age is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,5})([smhd])", age)):
        raise InvalidSpec("--since takes a number and one of s, m, h and d, as in 24h.")
    return datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: int(found[1])})
