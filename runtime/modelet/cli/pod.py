"""What the containers of a model pod run. `modelet.spec.pod_api` is the contract."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

import typer

from modelet.errors import CheckFailed, InvalidSignature, InvalidSpec, ModelLoadFailed, StartupError
from modelet.limits import LIMITS
from modelet.spec import pod_api
from modelet.spec.base import Schema
from modelet.storage import fetch_into, fetched_root, verify

if TYPE_CHECKING:
    from modelet.loading.sources import ModelSource
    from modelet.server.identity import PodIdentity
    from modelet.server.tokens import Tokens
    from modelet.serving.catalog import Catalog
    from modelet.transport.certificate import Certificate

logger = logging.getLogger(__name__)

_Document = TypeVar("_Document", bound=Schema)

app = typer.Typer(help="What the containers of a model pod run.")


@app.command()
def fetch() -> None:
    """The init container: get the models, verify them, and report what they are."""
    from modelet.gate.pin import apply_pin, pin_of, require_pinned
    from modelet.gate.staging import may_fall_back, oldest_needed, stage_chosen, stage_fallbacks
    from modelet.loading.sources import discover

    with _reporting_failure():
        settings, given = _settings(), _revision_config().pin
        locators = [dict(each) for each in given.locators] if given else []
        locators = locators or [{} for _ in settings.models]
        found = [
            discover(settings.name, model, fetch_into(model, _staging(index), locators[index]))
            for index, model in enumerate(settings.models)
        ]
        sources = apply_pin(given, [each for members in found for each in members])
        digests = [
            first.spec.digest if first.versioned else verify(first.root, first.spec).digest
            for first, *_ in found
        ]
        stage_chosen(sources)
        pin = pin_of(sources, locators)
        if given:
            require_pinned(given, pin, sources)
        contract, passed = (None, set()) if given else _trial_load(sources, settings)
        if may_fall_back(sources):
            oldest = given.oldest if given else None
            if oldest is None:
                passed = _trial_load(sources, settings)[1] if given else passed
                oldest = oldest_needed(sources, passed, has_gpu=bool(settings.gpu))
            stage_fallbacks(sources, oldest)
            pin = pin.model_copy(update={"oldest": oldest})
        _own_pin_file().write_text(pin.model_dump_json(by_alias=True))
    _report(pod_api.Fetched(digests=digests, pin=pin, contract=contract))


@app.command()
def serve() -> None:
    """The main container: load what was fetched, and serve it."""
    from modelet.gate.pin import apply_pin, pin_of, require_pinned
    from modelet.gate.staging import keep_to_staged
    from modelet.loading.sources import discover
    from modelet.loading.versions.manager import ModelManager
    from modelet.server.run import run
    from modelet.server.settings import ServerSettings
    from modelet.transport.listeners import every_address, open_listeners

    with _reporting_failure():
        settings, config = _settings(), _revision_config()
        # A volume may have changed since the fetch, or by the time this container restarts.
        pin = config.pin or pod_api.Pin.model_validate_json(_own_pin_file().read_bytes())
        found = (
            discover(settings.name, model, fetched_root(_staging(index)))
            for index, model in enumerate(settings.models)
        )
        sources = apply_pin(pin, [each for members in found for each in members])
        keep_to_staged(sources)

        def admit(catalog: "Catalog") -> None:
            require_pinned(pin, pin_of(sources, [], catalog), sources)
            if config.keep:
                _require_contract(config.keep, catalog, settings.revision)

        listeners = open_listeners(
            every_address(),
            port=pod_api.HTTP_PORT,
            grpc_port=pod_api.GRPC_PORT,
            admin_port=pod_api.ADMIN_PORT,
        )
        server = ServerSettings(
            pod_api.DRAIN_SECONDS,
            settings.revision,
            settings.tensorflow_serving,
            connection_seconds=pod_api.GRPC_CONNECTION_SECONDS,
            identity=_identity(settings),
            tokens=_tokens(settings),
            certificate=_certificate(settings),
        )
        try:
            run(ModelManager(gpu=settings.gpu), sources, listeners, server, admit=admit)
        except (ModelLoadFailed, InvalidSignature, CheckFailed):
            require_pinned(pin, pin_of(sources, []), sources)  # Which would be the real cause.
            raise


def _trial_load(
    sources: list["ModelSource"], settings: pod_api.PodSettings
) -> tuple[str | None, set[tuple[str, int]]]:
    """The contract, and each model's versions that would serve."""
    from modelet.gate.contract.record import record_contract

    passed: set[tuple[str, int]] = set()
    try:
        contract = record_contract(
            sources,
            settings.tensorflow_serving,
            on_passed=lambda model: passed.add((model.name, model.version)),
        )
    except StartupError as error:
        # The server fails in the same way, unless the model loads only on a GPU.
        logger.warning("The revision's contract cannot be recorded. %s", error)
        return None, passed
    return contract, passed


def _require_contract(
    required: pod_api.RequiredContract, catalog: "Catalog", revision: str
) -> None:
    from modelet.gate.contract.derive import contract_of
    from modelet.gate.contract.diff import require_compatible
    from modelet.gate.contract.schema import Contract

    offered = contract_of(catalog.defaults())
    require_compatible(
        Contract.unpack(required.contract), offered, serving=required.revision, revision=revision
    )


def _identity(settings: pod_api.PodSettings) -> "PodIdentity":
    from modelet.server.identity import PodIdentity

    namespace = Path(pod_api.NAMESPACE_FILE).read_text().strip()
    own = pod_api.pod_identity(namespace, settings.name, canary_of=settings.canary_of)
    canary = pod_api.pod_identity(namespace, settings.name, canary_of=settings.revision)
    return PodIdentity(own, None if settings.canary_of else canary)


def _tokens(settings: pod_api.PodSettings) -> "Tokens | None":
    from modelet.server.tokens import Tokens

    if not settings.auth:
        return None
    name = settings.auth.bearer_tokens.secret_name
    source = f"the Secret {name!r} (spec.auth.bearerTokens.secretName)"
    return Tokens(Path(pod_api.TOKENS_FOLDER), source=source)


def _certificate(settings: pod_api.PodSettings) -> "Certificate | None":
    from modelet.transport.certificate import Certificate

    if not settings.tls:
        return None
    folder = Path(pod_api.TLS_FOLDER)
    source = f"the Secret {settings.tls.secret_name!r} (spec.tls.secretName)"
    return Certificate(folder / "tls.crt", folder / "tls.key", source=source)


def _settings() -> pod_api.PodSettings:
    settings = _read(pod_api.PodSettings, pod_api.SETTINGS_FILE, "the pod's settings")
    LIMITS.follow(settings.limits)
    return settings


def _revision_config() -> pod_api.RevisionConfig:
    return _read(pod_api.RevisionConfig, pod_api.REVISION_CONFIG_FILE, "the revision's ConfigMap")


def _read(kind: type[_Document], file: PurePosixPath, what: str) -> _Document:
    try:
        return kind.parse(json.loads(Path(file).read_bytes()))
    except (OSError, ValueError, InvalidSpec) as error:
        raise InvalidSpec(
            f"This runtime image cannot read {what}: {error}\n"
            "If spec.runtime.image is set, use an image as new as the operator."
        ) from error


def _staging(index: int) -> Path:
    return Path(pod_api.STAGING_FOLDER) / str(index)


def _own_pin_file() -> Path:
    return Path(pod_api.STAGING_FOLDER) / "pin.json"


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        _report(pod_api.Failure(reason=error.reason, message=str(error)))
        raise


def _report(report: pod_api.Report) -> None:
    Path(pod_api.TERMINATION_LOG).write_bytes(report.encode())
