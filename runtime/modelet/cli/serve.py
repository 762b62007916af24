"""`modelet serve`."""

from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from modelet.spec.handoff import DRAIN_SECONDS, HTTP_PORT


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def serve(
    target: Annotated[
        str, Argument(help="An InferenceService file, an ONNX file, its folder, or a URI.")
    ],
    name: Annotated[
        str | None,
        Option(help="The model's name in URLs.", show_default="the resource's, or the file's"),
    ] = None,
    model_uri: Annotated[
        str | None, Option(help="Load this in place of the InferenceService's spec.model.uri.")
    ] = None,
    device: Annotated[
        Device | None, Option(help="Where to run.", show_default="cuda if spec.gpu is set")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, help="The HTTP port; 0 picks a free one.")
    ] = HTTP_PORT,
    admin_port: Annotated[
        int | None, Option(min=0, max=65535, help="A port of their own for /metrics and /status.")
    ] = None,
    drain_seconds: Annotated[
        int, Option(min=0, help="How long to go on serving after SIGTERM.")
    ] = DRAIN_SECONDS,
) -> None:
    """Serve a model over HTTP, as a pod would.

    modelet serve model.onnx

    modelet serve service.yaml --model-uri model.onnx --device cpu
    """
    from modelet.cli.target import read_target
    from modelet.server.listeners import open_listeners
    from modelet.server.running import run
    from modelet.serving.loading import load_model
    from modelet.serving.model import Catalog
    from modelet.storage import locate, verify

    wanted = read_target(target, name=name, model_uri=model_uri, device=device)
    listeners = open_listeners(host, port, admin_port)
    with TemporaryDirectory(prefix="modelet-") as staging:
        root = locate(wanted.model.source, staging=Path(staging), mounted=None, fetch=True)
        model = load_model(wanted.name, wanted.model, verify(root, wanted.model), wanted.gpu)
        run(Catalog([model]), listeners, revision=None, drain_seconds=drain_seconds)
