"""From verified files to a version that is ready for requests."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from modelet.errors import (
    InvalidSpec,
    ModeletError,
    ModelLoadFailed,
    RequestError,
    WorkerCrashed,
    listed,
)
from modelet.formats import FORMATS, side_files
from modelet.formats.listing import visible_files
from modelet.formats.unsupported import refuse_pointers, refuse_unsupported
from modelet.loading.adapter import with_adapter
from modelet.loading.placement import Allocation, place
from modelet.loading.signatures.plan import bind_signatures, plan_signatures
from modelet.loading.signatures.stored import explain_unusable
from modelet.loading.tables import fits_declared, table_file
from modelet.loading.translation import build, builder_of, built_name, refuse_idle_normalizer
from modelet.loading.warmup import merge_on_trust, warm_up_model
from modelet.model import ModelInfo, TableFile
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.serving.source import SourceInfo
from modelet.serving.version import ModelVersion
from modelet.spec.formats import SUPPORT
from modelet.storage import ModelFiles
from modelet.storage.credentials import STORE_VARIABLES
from modelet.storage.files import reading
from modelet.storage.snapshot import Snapshot
from modelet.workers.codec import UnexpectedError
from modelet.workers.model import WorkerModel
from modelet.workers.remote import block_on

logger = logging.getLogger(__name__)


def load_version(
    source: SourceInfo,
    version: int,
    files: ModelFiles,
    allocation: Allocation,
    *,
    warm_up: bool = True,
) -> ModelVersion:
    snapshot, found = Snapshot(files), FORMATS[files.format]
    _require_wanted(source, files, allocation)
    with reading(files.model.name):
        if entrypoint := source.spec.entrypoint:
            refuse_pointers(visible_files(files.model))
        else:
            refuse_unsupported(files.model)
        refuse_idle_normalizer(source.spec, files)
        if not found.translation:  # Or a new worker process needs only the graph that was built.
            snapshot.cover([files.model])
        table = None if entrypoint else table_file(files.model, source.spec)
    is_pickle = bool(table and table.reader == "pickle")
    environment = source.environment(runs_code=is_pickle or bool(entrypoint))
    if is_pickle:
        environment = replace(environment, withheld=environment.withheld | STORE_VARIABLES)
    loaded = WorkerModel(found.backend, f"Model {source.name!r}", environment, runs_code=is_pickle)
    with explaining_failure(source, files), ExitStack() as on_failure:
        on_failure.callback(snapshot.close)
        on_failure.callback(loaded.close)
        if found.translation:
            info = _describe_built(source, files, snapshot, loaded)
        else:
            info = _describe(source, files, snapshot, loaded, entrypoint or table)
        model = _run_stages(source, version, files, allocation, snapshot, loaded, info, warm_up)
        on_failure.pop_all()
    return model


@contextmanager
def explaining_failure(source: SourceInfo, files: ModelFiles) -> Iterator[None]:
    """Whatever goes wrong in a worker process that reads the model."""
    try:
        yield
    except WorkerCrashed as crash:
        raise ModelLoadFailed(
            f"Cannot load {files.model.name}, as its worker process {crash.cause}. If memory was "
            "short, raise spec.resources.limits.memory. Otherwise, export or copy it again."
            + _packages_note(source)
        ) from crash
    except RequestError as error:
        raise ModelLoadFailed(f"Cannot load {files.model.name}. {error}") from error
    except ModeletError:
        raise
    except Exception as error:  # A file that parses can still be damaged in countless ways.
        kind = "" if isinstance(error, UnexpectedError) else f"{type(error).__name__}: "
        raise ModelLoadFailed(
            f"Cannot load {files.model.name}: {kind}{error}. "
            f"It may be damaged: export or copy it again.{_packages_note(source)}"
        ) from error


def _packages_note(source: SourceInfo) -> str:
    if not source.packages or not source.packages.versions:
        return ""
    return (
        " Or one of spec.runtime.packages does not work beside the image's libraries. They brought "
        f"{listed(source.packages.versions)}."
    )


def _run_stages(
    source: SourceInfo,
    version: int,
    files: ModelFiles,
    allocation: Allocation,
    snapshot: Snapshot,
    loaded: WorkerModel,
    info: ModelInfo,
    may_run: bool,
) -> ModelVersion:
    settings, has_stored = source.spec.inference, FORMATS[files.format].has_signatures
    for note in info.notes:
        logger.info("Model %r: %s", source.name, note)
    # Plan the signatures.
    plan = plan_signatures(source, info, loaded.check, has_stored=has_stored)
    # Load.
    if source.spec.entrypoint and not settings.workers:  # A second copy of it may not fit.
        settings = settings.model_copy(update={"workers": 1})
    hardware = place(loaded, info, plan.cuts, allocation, settings)
    # Bind.
    ordered, named = bind_signatures(plan, loaded, source, info, files)
    batchers = list(dict.fromkeys(each.batcher for each in (ordered, *named) if each))
    # Warm up, which also decides whose requests are merged.
    if source.spec.entrypoint:
        merge_on_trust(batchers, settings)
    else:
        examples = info.examples
        block_on(
            warm_up_model(loaded, batchers, settings, hardware, may_run=may_run, examples=examples)
        )
    loaded.limit_time(settings.timeout_seconds)

    partial = {each.name: each for each in named if each.stored and each.stored.left_out}
    whole = {each.name: each for each in named if each.name not in partial}
    model = ModelVersion(
        source=source,
        version=version,
        files=files,
        snapshot=snapshot,
        hardware=hardware,
        loaded=loaded,
        signatures=whole,
        unusable_signatures=explain_unusable(info, whole),
        partial=partial,
        ordered=ordered,
        definitions={n: each for n, each in info.definitions.items() if n not in plan.replaced},
        notes=info.notes,
        scheduler=Scheduler(
            settings,
            workers=hardware.workers,
            runs_on_one_core=hardware.device == "cpu" and hardware.threads_per_worker == 1,
            has_state=loaded.has_state,
            workers_are_processes=info.holds_gil,
        ),
    )
    # Last, as an adapter pads texts only for a model whose requests are merged.
    return with_adapter(model, info.classifier)


def _require_wanted(source: SourceInfo, files: ModelFiles, allocation: Allocation) -> None:
    spec = source.spec
    if not fits_declared(files, spec.format):
        raise InvalidSpec(
            f"Model {source.name!r} is in the format {files.format}, but spec.model.format is "
            f"{spec.format}. Set it to {files.format}."
        )
    if (config := source.triton) and config.format not in (None, files.format):
        raise config.refusal(
            f"its platform or backend is for {config.format}, but the model is {files.format}."
        )
    if allocation.gpu and not SUPPORT[files.format].can_use_gpu:
        raise InvalidSpec(
            f"Model {source.name!r} is a {files.format}, which runs only on the CPU. Remove "
            "spec.gpu, or export the model to ONNX."
        )


def _describe_built(
    source: SourceInfo, files: ModelFiles, snapshot: Snapshot, model: WorkerModel
) -> ModelInfo:
    with builder_of(source, files, model) as builder:
        built = build(source, files, builder)
    snapshot.on_close(built.close)
    return model.open(lambda: built.folder / built_name(files))


def _describe(
    source: SourceInfo,
    files: ModelFiles,
    snapshot: Snapshot,
    model: WorkerModel,
    how: TableFile | str | None,
) -> ModelInfo:
    """`how` is what the backend needs beside the path: a table's file, or an entrypoint."""
    spec = source.spec
    info = model.open(lambda: snapshot.files().model, *([how] if how else []))
    beside = files.model.parent
    refuse_pointers(beside / name for name in info.side_files)
    if files.model.is_file():
        snapshot.cover(beside / name for name in side_files(files.model, uri=files.model.name))
    if spec.digest and info.side_files and files.root.is_file():
        raise InvalidSpec(
            f"spec.model.digest covers {files.model.name}, but not its weights in "
            f"{listed(info.side_files)}. Point the URI at their folder, and pin that."
        )
    return info
