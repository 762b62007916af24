"""Puts a model on its share of the machine: which device, how many workers, how many threads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelet.cgroups import memory_limit
from modelet.errors import GpuUnavailable, GpuUnused, listed
from modelet.heap import resident_bytes
from modelet.model import Cut, Hardware, ModelInfo
from modelet.spec.inference import Inference
from modelet.spec.pod_api import GpuSettings
from modelet.workers.model import WorkerModel
from modelet.workers.pool import WORKERS

logger = logging.getLogger(__name__)

# Threads gain less with each that joins a run, so a larger quota goes to further workers.
_THREADS_WORTH_HAVING = 4


@dataclass(frozen=True)
class Allocation:
    """The part of the machine that one model may use."""

    cpus: int
    gpu: GpuSettings | None
    is_shared: bool = False
    """Whether there are other models, which may be what the GPU is for."""


def place(
    model: WorkerModel,
    info: ModelInfo,
    cuts: Sequence[Cut],
    allocation: Allocation,
    settings: Inference,
) -> Hardware:
    if not (gpu := allocation.gpu):
        return _place_on_cpu(model, info, cuts, allocation, settings)
    workers = settings.workers or gpu.count
    threads = settings.threads_per_worker or max(1, allocation.cpus // workers)
    hardware = Hardware("cuda", workers, threads, gpu.count, settings.allow_tf32)
    try:
        model.load(cuts, hardware)
        if info.holds_gil:
            model.load_copies(workers, hardware)
    except GpuUnavailable as error:
        if not (gpu.allow_cpu_fallback or (isinstance(error, GpuUnused) and allocation.is_shared)):
            raise GpuUnavailable(
                f"{error} To run on the CPU, remove spec.gpu, set spec.gpu.allowCpuFallback, or "
                "pass --device cpu to `modelet serve`."
            ) from error
        logger.warning("Running on the CPU: %s. %s", model.remote.title, error)
        hardware = _place_on_cpu(model, info, cuts, allocation, settings)
        return replace(hardware, cpu_fallback=str(error))
    if operators := sorted({name for cut in model.cuts.values() for name in cut.cpu_operators}):
        why = (
            f"onnxruntime leaves {listed(operators)} to the CPU. If the model is quantised, its "
            "original is probably faster here."
        )
        logger.warning("%s: %s", model.remote.title, why)
        return replace(hardware, cpu_fallback=why)
    return hardware


def _place_on_cpu(
    model: WorkerModel,
    info: ModelInfo,
    cuts: Sequence[Cut],
    allocation: Allocation,
    settings: Inference,
) -> Hardware:
    hardware = divide_cpus(allocation.cpus, settings, uses_threads=info.uses_threads)
    threads = hardware.workers * hardware.threads_per_worker
    if threads > allocation.cpus:
        logger.warning(
            "spec.model.inference asks for %d threads in all, but the model's share of the CPU "
            "quota is %d. They will take turns: lower workers or threadsPerWorker, or add CPU.",
            *(threads, allocation.cpus),
        )
    model.load(cuts, hardware)
    if hardware.workers > 1 and model.has_state:
        if settings.workers:
            logger.warning("The model has state, so it gets one worker, not %d.", settings.workers)
        hardware = Hardware("cpu", workers=1, threads_per_worker=threads)
    if info.holds_gil and hardware.workers > 1:
        if not settings.workers:
            hardware = replace(hardware, workers=_copies_that_fit(model, hardware.workers))
        model.load_copies(hardware.workers, hardware)
    return hardware


def _copies_that_fit(model: WorkerModel, wanted: int) -> int:
    """Half of the memory is left for requests, and for the next version to load beside this."""
    limit, process = memory_limit(), model.remote.supervisor.process
    size = resident_bytes(process.pid) if process else 0
    count = max(1, min(wanted, limit // 2 // size)) if limit and size else wanted
    # Other models, and the version before this, may have taken more than the other half.
    count = min(count, 1 + WORKERS.room_for_copies(model.remote))
    if count < wanted:
        logger.warning(
            "%s gets %d worker processes for its %d cores, as each takes %d MiB. To use all the "
            "cores, raise spec.resources.limits.memory.",
            *(model.remote.title, count, wanted, size // 2**20),
        )
    return count


def divide_cpus(cpus: int, settings: Inference, *, uses_threads: bool) -> Hardware:
    """What the settings leave open is chosen so that all the cores are used, and no more."""
    workers, threads = settings.workers, settings.threads_per_worker
    if not workers and not threads:
        # Only a batch has the work to keep several threads busy.
        least = _THREADS_WORTH_HAVING if uses_threads and settings.mode == "Batched" else 1
        threads = next((count for count in range(least, cpus) if cpus % count == 0), cpus)
    workers = workers or max(1, cpus // (threads or 1))
    return Hardware("cpu", workers, threads or max(1, cpus // workers))
