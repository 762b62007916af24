"""What the containers of a model pod run. `modelet.spec.handoff` is the contract."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from modelet.errors import InvalidSpec, StartupError
from modelet.spec import handoff
from modelet.storage import ModelFiles, locate, verify

app = typer.Typer(help="What the containers of a model pod run.")


@app.command()
def fetch() -> None:
    """The init container: get the model, verify it, and report its digest."""
    with _reporting_failure():
        files = _model_files(_settings(), fetch=True)
    _report(handoff.Fetched(digest=files.digest))


@app.command()
def serve() -> None:
    """The main container: load what was fetched, and serve it."""
    from modelet.server.listeners import every_address, open_listeners
    from modelet.server.running import run
    from modelet.serving.loading import load_model
    from modelet.serving.model import Catalog

    with _reporting_failure():
        settings = _settings()
        # Verified again, as a volume may have changed by the time this container restarts.
        files = _model_files(settings, fetch=False)
        model = load_model(settings.name, settings.model, files, settings.gpu)
        listeners = open_listeners(every_address(), handoff.HTTP_PORT, handoff.ADMIN_PORT)
    run(
        Catalog([model]), listeners, revision=settings.revision, drain_seconds=handoff.DRAIN_SECONDS
    )


def _settings() -> handoff.PodSettings:
    try:
        return handoff.PodSettings.parse(json.loads(Path(handoff.SETTINGS_FILE).read_bytes()))
    except (OSError, ValueError, InvalidSpec) as error:
        raise InvalidSpec(
            f"This runtime image cannot read the pod's settings: {error}\n"
            "If spec.runtime.image is set, use an image as new as the operator."
        ) from error


def _model_files(settings: handoff.PodSettings, *, fetch: bool) -> ModelFiles:
    root = locate(
        settings.model.source,
        staging=Path(handoff.STAGING_FOLDER),
        mounted=Path(handoff.SOURCE_FOLDER),
        fetch=fetch,
    )
    return verify(root, settings.model)


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        _report(handoff.Failure(reason=error.reason, message=str(error)))
        raise


def _report(report: handoff.Report) -> None:
    Path(handoff.TERMINATION_LOG).write_bytes(report.encode())
