"""From verified files to a version that is ready for requests."""

from contextlib import suppress

from modelet.backends import open_backend
from modelet.errors import InvalidSpec, ModeletError, ModelLoadFailed, listed
from modelet.formats import FORMATS
from modelet.formats.unsupported import refuse_pointers, refuse_unsupported
from modelet.loading.adapter import with_adapter
from modelet.loading.placement import Allocation, place
from modelet.loading.signatures.plan import bind_signatures, plan_signatures
from modelet.loading.signatures.stored import explain_unusable
from modelet.loading.warmup import WarmupTimeout, warm_up_model
from modelet.model import Backend, Hardware, ModelInfo
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Batcher, InlineEstimator
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.serving.source import SourceInfo
from modelet.spec.formats import SUPPORT
from modelet.spec.inference import Inference
from modelet.storage import ModelFiles
from modelet.tensors import STRING


def load_version(
    source: SourceInfo,
    version: int,
    files: ModelFiles,
    allocation: Allocation,
    *,
    warm_up: bool = True,
) -> ServedModel:
    try:
        with suppress(WarmupTimeout):
            return _run_stages(source, version, files, allocation, may_run=warm_up)
        return _run_stages(source, version, files, allocation, may_run=False)
    except ModeletError:
        raise
    except Exception as error:  # A file that parses can still be damaged in countless ways.
        raise ModelLoadFailed(
            f"Cannot load {files.model.name}: {type(error).__name__}: {error}. "
            "It may be damaged: export or copy it again."
        ) from error


def _run_stages(
    source: SourceInfo, version: int, files: ModelFiles, allocation: Allocation, *, may_run: bool
) -> ServedModel:
    settings, has_stored = source.spec.inference, FORMATS[files.format].has_signatures
    # Describe.
    backend, info = _describe(source, files, allocation)
    # Plan the signatures.
    plan = plan_signatures(source, info, backend.check, has_stored=has_stored)
    # Load.
    hardware, loaded = place(backend, info, plan.cuts, allocation, settings)
    # Bind.
    ordered, named = bind_signatures(plan, loaded, source, info, files)
    batchers = list(dict.fromkeys(each.batcher for each in (ordered, *named) if each))
    for batcher in batchers:
        if _may_run_on_the_loop(batcher, settings, hardware, files):
            batcher.inline_estimator = InlineEstimator()
    # Warm up, which also decides whose requests are merged.
    warm_up_model(loaded, batchers, settings, hardware, may_run=may_run)

    partial = {each.name: each for each in named if each.stored and each.stored.left_out}
    whole = {each.name: each for each in named if each.name not in partial}
    model = ServedModel(
        source=source,
        version=version,
        files=files,
        hardware=hardware,
        loaded=loaded,
        signatures=whole,
        unusable_signatures=explain_unusable(info, whole),
        partial=partial,
        ordered=ordered,
        definitions={n: each for n, each in info.definitions.items() if n not in plan.replaced},
        scheduler=Scheduler(
            settings,
            workers=hardware.workers,
            runs_on_one_core=hardware.device == "cpu" and hardware.threads_per_worker == 1,
        ),
    )
    # Last, as an adapter pads texts only for a model whose requests are merged.
    return with_adapter(model, info.classifier)


def _describe(
    source: SourceInfo, files: ModelFiles, allocation: Allocation
) -> tuple[Backend, ModelInfo]:
    spec = source.spec
    if spec.format not in (None, files.format):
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
    refuse_unsupported(files.model)
    backend = open_backend(files.format, files.model, spec.inference)
    info = backend.describe()
    refuse_pointers(files.model.parent / name for name in info.side_files)
    if spec.digest and info.side_files and files.root.is_file():
        raise InvalidSpec(
            f"spec.model.digest covers {files.model.name}, but not its weights in "
            f"{listed(info.side_files)}. Point the URI at their folder, and pin that."
        )
    return backend, info


def _may_run_on_the_loop(
    batcher: Batcher, settings: Inference, hardware: Hardware, files: ModelFiles
) -> bool:
    # The proof also shows that shapes alone decide the work, unless there are texts.
    has_texts = any(spec.dtype == STRING for spec in batcher.runner.inputs)
    is_steady = not (batcher.why_not_merged or has_texts)
    # In TensorFlow even a quick run waits for the threads that other workers' runs hold.
    may_wait = hardware.device != "cpu" or (files.format == "SavedModel" and hardware.workers > 1)
    return is_steady and not may_wait and settings.mode != "Sequential"
