"""`modelet serve`."""

import sys
from pathlib import Path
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
    TruncateOption,
)
from modelet.errors import InvalidSpec
from modelet.heap import importing
from modelet.spec.pod_api import DRAIN_SECONDS, GRPC_PORT, HTTP_PORT

EXAMPLES = (
    "modelet serve model.onnx",
    "modelet serve hf://intfloat/e5-small-v2",
    "modelet serve service.yaml --model-uri model.onnx --device cpu",
)


def serve(
    target: TargetArgument,
    name: Annotated[
        str | None,
        Option(help="The model's name in URLs.", show_default="the resource's, or the file's"),
    ] = None,
    file: FileOption = None,
    entrypoint: EntrypointOption = None,
    allow_pickle: AllowPickleOption = False,
    missing_value: MissingValueOption = None,
    normalizer: NormalizerOption = None,
    truncate: TruncateOption = False,
    model_uri: ModelUriOption = None,
    device: DeviceOption = None,
    package: PackageOption = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, help="The HTTP port; 0 picks a free one.")
    ] = HTTP_PORT,
    grpc_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="The gRPC port.", show_default="8081, or 0 with --port 0"),
    ] = None,
    admin_port: Annotated[
        int | None, Option(min=0, max=65535, help="A port of their own for /metrics and /status.")
    ] = None,
    poll_seconds: Annotated[
        float | None, Option(help="Look for new numbered versions this often.")
    ] = None,
    drain_seconds: Annotated[
        int, Option(min=0, help="How long to go on serving after SIGTERM.")
    ] = DRAIN_SECONDS,
    tokens: Annotated[
        Path | None,
        Option(metavar="FILE", help="Bearer tokens, one on each line. Callers must send one."),
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="A certificate, for TLS on HTTP and gRPC.")
    ] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its key.")] = None,
    capture: Annotated[
        str | None,
        Option(metavar="DIR", help="Record requests and answers in this folder, or a bucket's."),
    ] = None,
) -> None:
    """Serve a model over HTTP and gRPC, as a pod would."""
    with importing():
        from modelet.cli.capture import capture_here, refuse_capture_in_models
        from modelet.cli.models import find_sources
        from modelet.cli.target import read_target
        from modelet.loading.sources import import_backend_ahead
        from modelet.loading.versions.manager import ModelManager
        from modelet.server.settings import ServerSettings
        from modelet.server.tokens import Tokens
        from modelet.transport.certificate import Certificate
        from modelet.transport.listeners import open_listeners

    wanted = read_target(
        target,
        name=name,
        file=file,
        entrypoint=entrypoint,
        allow_pickle=allow_pickle,
        missing_value=missing_value,
        normalizer=normalizer,
        truncate=truncate,
        model_uri=model_uri,
        device=device,
        poll_seconds=poll_seconds,
        packages=package,
    )
    wanted.say_what_is_not_run()
    wanted = wanted.without_claimed_records()
    if bool(tls_cert) != bool(tls_key):
        raise InvalidSpec("--tls-cert and --tls-key go together. Give both.")
    if wanted.spec and wanted.spec.auth and not tokens:
        _do_without("spec.auth", "--tokens", host)
    if wanted.spec and wanted.spec.tls and not tls_cert:
        _do_without("spec.tls", "--tls-cert and --tls-key", host)
    if grpc_port is None:
        grpc_port = GRPC_PORT if port else 0
    listeners = open_listeners(host, port=port, grpc_port=grpc_port, admin_port=admin_port)
    settings = ServerSettings(
        drain_seconds,
        tensorflow=wanted.tensorflow,
        capture=capture_here(capture, wanted, Path(target).parent),
        tokens=Tokens(tokens, source=str(tokens)) if tokens else None,
        certificate=Certificate(tls_cert, tls_key, source="--tls-cert and --tls-key")
        if tls_cert and tls_key
        else None,
    )
    sources = find_sources(wanted)
    refuse_capture_in_models(settings.capture, sources)
    import_backend_ahead(sources)
    with importing():
        from modelet.server.run import run

    run(ModelManager(gpu=wanted.gpu, pipelines=wanted.pipelines), sources, listeners, settings)


def _do_without(field: str, flags: str, host: str) -> None:
    lack = f"{field} names a Secret, which only a cluster has. Here, give {flags}"
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise InvalidSpec(f"{lack}, or leave out --host.")
    print(f"{lack}. This server runs without it.", file=sys.stderr)
