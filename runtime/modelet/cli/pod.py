"""What the containers of a model pod run. `modelet.spec.pod_api` is the contract."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

import typer

from modelet.errors import CheckFailed, InvalidSignature, InvalidSpec, ModelLoadFailed, StartupError
from modelet.heap import importing
from modelet.limits import LIMITS
from modelet.spec import pod_api
from modelet.spec.base import Schema
from modelet.storage import fetch_into, fetched_root, verify

if TYPE_CHECKING:
    from modelet.gate.contract.schema import Contract
    from modelet.loading.sources import ModelSource
    from modelet.packages import Packages
    from modelet.server.identity import PodIdentity
    from modelet.server.tokens import Tokens
    from modelet.serving.catalog import Catalog
    from modelet.transport.certificate import Certificate

logger = logging.getLogger(__name__)

_Document = TypeVar("_Document", bound=Schema)

app = typer.Typer(help="What the containers of a model pod run.")


@app.command()
def fetch() -> None:
    """The init container: get the models, verify them, and report what they are.

    It has the credentials of the stores and of the package index, so it runs no code of theirs.
    """
    with importing():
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
        every = [replace(each, cache=_builds()) for members in found for each in members]
        sources = apply_pin(given, every)
        digests = [
            first.spec.digest if first.versioned else verify(first.root, first.spec).digest
            for first, *_ in found
        ]
        stage_chosen(sources)
        pin = pin_of(sources, locators, packages=_install_packages(settings, given))
        if given:
            require_pinned(given, pin, sources)
        elif any(each.replay for each in settings.models):
            from modelet.gate.replay.staging import stage_records

            stage_records(sources, settings.pipelines, _records_folder())
        may_load = not _runs_code_to_load(settings)
        in_status = os.environ.get(pod_api.CONTRACT_SOURCE_VARIABLE) == "server"
        records_contract = not (in_status or given)
        oldest = given.oldest if given else None
        seeks_fallbacks = may_fall_back(sources) and oldest is None
        contract, passed = None, set[tuple[str, int]]()
        if may_load and (records_contract or seeks_fallbacks):
            contract, passed = _trial_load(sources, settings)
        if seeks_fallbacks:
            oldest = oldest_needed(sources, passed, is_unsure=not may_load or bool(settings.gpu))
        if oldest is not None and may_fall_back(sources):
            stage_fallbacks(sources, oldest)
            pin = pin.model_copy(update={"oldest": oldest})
        _own_pin_file().write_text(pin.model_dump_json(by_alias=True))
    contract = contract if records_contract else None
    _report(
        pod_api.Fetched(digests=digests, pin=pin, contract=contract, contract_in_status=in_status)
    )


@app.command()
def serve() -> None:
    """The main container: load what was fetched, and serve it."""
    with importing():
        from modelet.cli.capture import capture_in_pod, take_private_variables
        from modelet.loading.sources import import_backend_ahead

    with _reporting_failure():
        settings, config = _settings(), _revision_config()
        capture = capture_in_pod(settings.capture)
        if any(each.polls_records for each in settings.models):
            take_private_variables()
        pin, sources = _staged(settings, config)
        packages = sources[0].packages
        import_backend_ahead(sources)
        with importing():
            from modelet.gate import PodFiles
            from modelet.gate.contract.derive import contract_of
            from modelet.gate.pin import pin_of, require_pinned
            from modelet.loading.versions.manager import ModelManager
            from modelet.server.run import run
            from modelet.server.settings import ServerSettings
            from modelet.transport.listeners import every_address, open_listeners

        def admit(catalog: "Catalog") -> None:
            require_pinned(pin, pin_of(sources, [], catalog, packages=packages), sources)
            offered = contract_of(catalog.defaults())
            if config.keep:
                _require_contract(config.keep, offered, settings.revision)
            catalog.contract = offered.pack(limit=pod_api.MAX_CONTRACT_BYTES)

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
            exposed_at=settings.exposed_at,
            tokens=_tokens(settings),
            capture=capture,
            certificate=_certificate(settings),
        )
        try:
            run(
                ModelManager(gpu=settings.gpu, pipelines=settings.pipelines),
                sources,
                listeners,
                server,
                admit=admit,
                pod_files=PodFiles(
                    revision=settings.revision,
                    is_pinned=config.pin is not None,
                    records=_records_folder(),
                    config=Path(pod_api.REVISION_CONFIG_FILE),
                    own_verdicts=Path(pod_api.STAGING_FOLDER) / "verdicts.json",
                ),
            )
        except (ModelLoadFailed, InvalidSignature, CheckFailed):
            # Which would be the real cause.
            require_pinned(pin, pin_of(sources, [], packages=packages), sources)
            raise


@app.command()
def relay() -> None:
    """An ephemeral container: report the server's contract, which the operator cannot reach."""
    from http.client import HTTPConnection, HTTPException

    while True:  # It is never started again, and the server may be restarting.
        with closing(HTTPConnection("127.0.0.1", pod_api.ADMIN_PORT, timeout=10)) as server:
            try:
                server.request("GET", "/status")
                status = json.load(server.getresponse())
                break
            except (OSError, HTTPException) as error:
                logger.warning("The server does not answer yet: %s", error)
        time.sleep(1)
    _report(pod_api.Relayed(contract=status["contract"]))


def _install_packages(settings: pod_api.PodSettings, pin: pod_api.Pin | None) -> "Packages | None":
    from modelet.packages import install
    from modelet.storage.cache import Cache

    if not settings.packages:
        return None
    cache = Cache(Path(pod_api.STAGING_FOLDER) / "packages")
    packages = install(settings.packages, cache, pin.packages if pin else None)
    _packages_note().write_bytes(bytes(packages.folder))
    return packages


def _staged(
    settings: pod_api.PodSettings, config: pod_api.RevisionConfig
) -> tuple[pod_api.Pin, list["ModelSource"]]:
    """What `fetch` left for the server."""
    from modelet.gate.pin import apply_pin
    from modelet.gate.staging import keep_to_staged
    from modelet.loading.sources import discover
    from modelet.packages import Packages

    # A volume may have changed since the fetch, or by the time this container restarts.
    pin = config.pin or pod_api.Pin.model_validate_json(_own_pin_file().read_bytes())
    packages = None
    if settings.packages:
        packages = Packages.in_folder(Path(os.fsdecode(_packages_note().read_bytes())))
    found = [
        replace(each, packages=packages, cache=_builds())
        for index, model in enumerate(settings.models)
        for each in discover(settings.name, model, fetched_root(_staging(index)))
    ]
    sources = apply_pin(pin, found)
    keep_to_staged(sources)
    return pin, sources


def _runs_code_to_load(settings: pod_api.PodSettings) -> bool:
    """A trial leaves out Python models and adapters, but cannot do without these."""
    models = (each for each in settings.models if not each.entrypoint)
    return any(settings.packages or each.allow_pickle for each in models)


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
            pipelines=settings.pipelines,
            on_passed=lambda model: passed.add((model.name, model.version)),
        )
    except StartupError as error:
        # The server fails in the same way, unless the model loads only on a GPU.
        logger.warning("The models do not load on the CPU. %s", error)
        return None, passed
    return contract, passed


def _require_contract(
    required: pod_api.RequiredContract, offered: "Contract", revision: str
) -> None:
    from modelet.gate.contract.diff import require_compatible
    from modelet.gate.contract.schema import Contract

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


def _builds() -> Path:
    """All of a pod's containers share it, and it outlives their restarts."""
    return Path(pod_api.STAGING_FOLDER) / "built"


def _records_folder() -> Path:
    return Path(pod_api.STAGING_FOLDER) / "records"


def _own_pin_file() -> Path:
    return Path(pod_api.STAGING_FOLDER) / "pin.json"


def _packages_note() -> Path:
    return Path(pod_api.STAGING_FOLDER) / "packages-folder"


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        _report(pod_api.Failure(reason=error.reason, message=str(error)))
        raise


def _report(report: pod_api.Report) -> None:
    Path(pod_api.TERMINATION_LOG).write_bytes(report.encode())
