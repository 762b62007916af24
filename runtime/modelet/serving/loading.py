"""From verified files to a model that is ready for requests."""

import logging
from collections.abc import Sequence

from modelet.backends.base import Backend, Cut, Hardware, Runner
from modelet.backends.onnx.backend import OnnxBackend
from modelet.errors import GpuUnavailable, InvalidSpec, ModeletError, ModelLoadFailed, listed
from modelet.serving.batching import Batcher
from modelet.serving.binding import bind, draft_signatures
from modelet.serving.cpus import usable_cpus
from modelet.serving.model import ServedModel
from modelet.serving.one_row import RowByRow, takes_one_row
from modelet.serving.probe import warm_up
from modelet.serving.scheduler import Scheduler
from modelet.serving.signature import DEFAULT_SIGNATURE
from modelet.spec.handoff import GpuSettings
from modelet.spec.model import Model
from modelet.storage import ModelFiles

logger = logging.getLogger(__name__)


def load_model(name: str, spec: Model, files: ModelFiles, gpu: GpuSettings | None) -> ServedModel:
    try:
        return _load(name, spec, files, gpu)
    except ModeletError:
        raise
    except Exception as error:  # A file that parses can still be damaged in countless ways.
        raise ModelLoadFailed(
            f"Cannot load {files.model.name}: {type(error).__name__}: {error}. "
            "It may be damaged: export or copy it again."
        ) from error


def _load(name: str, spec: Model, files: ModelFiles, gpu: GpuSettings | None) -> ServedModel:
    backend: Backend = OnnxBackend(files.model, allow_tf32=spec.inference.allow_tf32)
    if spec.digest and backend.side_files and files.root == files.model:
        raise InvalidSpec(
            f"spec.model.digest covers {files.model.name}, but not its weights in "
            f"{listed(backend.side_files)}. Point the URI at their folder, and pin that."
        )
    drafts = draft_signatures(spec, backend)
    hardware, runners = _place(backend, [draft.cut for draft in drafts], gpu)
    batchers = {
        cut: Batcher(RowByRow(runner) if takes_one_row(runner) else runner)
        for cut, runner in runners.items()
    }
    positional, *declared = (
        bind(draft, batchers[draft.cut], backend.classifier, files.folder) for draft in drafts
    )
    for batcher in batchers.values():
        if spec.inference.max_batch_size == 1:
            batcher.why_not_merged = "spec.model.inference.maxBatchSize is 1"
        warm_up(batcher, hardware.workers)
    return ServedModel(
        name=name,
        version=1,
        digest=files.digest,
        hardware=hardware,
        signatures={DEFAULT_SIGNATURE: positional} | {each.name: each for each in declared},
        positional=positional,
        scheduler=Scheduler(spec.inference, workers=hardware.workers),
    )


def _place(
    backend: Backend, cuts: Sequence[Cut], gpu: GpuSettings | None
) -> tuple[Hardware, dict[Cut, Runner]]:
    cpus = usable_cpus()
    if gpu:
        hardware = Hardware("cuda", gpu.count, threads_per_worker=max(1, cpus // gpu.count))
        try:
            return hardware, backend.load(cuts, hardware)
        except GpuUnavailable as error:
            if not gpu.allow_cpu_fallback:
                raise GpuUnavailable(
                    f"{error} To run on the CPU, set spec.gpu.allowCpuFallback, or pass "
                    "--device cpu to `modelet serve`."
                ) from error
            logger.warning("Running on the CPU, as spec.gpu.allowCpuFallback allows. %s", error)
    hardware = Hardware("cpu", workers=1, threads_per_worker=cpus)
    return hardware, backend.load(cuts, hardware)
