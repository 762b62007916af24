"""From verified files to a version that is ready for requests."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from modelet.backends import open_backend
from modelet.backends.base import Backend, Cut, Hardware, Runner
from modelet.errors import GpuUnavailable, InvalidSpec, ModeletError, ModelLoadFailed, listed
from modelet.serving.batching import Batcher
from modelet.serving.binding import bind, draft_signatures
from modelet.serving.binding_own import bind_own
from modelet.serving.model import ServedModel
from modelet.serving.one_row import RowByRow, takes_one_row
from modelet.serving.probe import warm_up
from modelet.serving.scheduler import Scheduler
from modelet.serving.signature import DEFAULT_SIGNATURE
from modelet.serving.sources import ModelSource
from modelet.spec.handoff import GpuSettings
from modelet.storage import ModelFiles

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Share:
    """The part of the machine that one model may use."""

    cpus: int
    gpu: GpuSettings | None


def load_version(source: ModelSource, version: int, files: ModelFiles, share: Share) -> ServedModel:
    try:
        return _load(source, version, files, share)
    except ModeletError:
        raise
    except Exception as error:  # A file that parses can still be damaged in countless ways.
        raise ModelLoadFailed(
            f"Cannot load {files.model.name}: {type(error).__name__}: {error}. "
            "It may be damaged: export or copy it again."
        ) from error


def _load(source: ModelSource, version: int, files: ModelFiles, share: Share) -> ServedModel:
    spec = source.spec
    backend = _open(source, files, share)
    owner = backend.own_signatures
    ordered, declared = draft_signatures(spec, backend)
    replaced = {draft.declared.name for draft in declared}
    if ordered and (not owner or spec.ordered_input_nodes or spec.ordered_output_nodes):
        replaced.add(DEFAULT_SIGNATURE)
    stored = [each for each in (owner.callable if owner else ()) if each.name not in replaced]

    cuts = [each.cut for each in (ordered, *declared) if each] + [each.cut for each in stored]
    hardware, runners = _place(backend, cuts, share)
    batchers = {
        cut: Batcher(RowByRow(runner) if takes_one_row(runner) else runner)
        for cut, runner in runners.items()
    }
    positional = (
        bind(ordered, batchers[ordered.cut], backend.classifier, files) if ordered else None
    )
    signatures = [positional] if positional and DEFAULT_SIGNATURE in replaced else []
    signatures += [bind_own(each, owner, batchers[each.cut]) for each in stored if owner]
    signatures += [bind(each, batchers[each.cut], backend.classifier, files) for each in declared]
    for batcher in batchers.values():
        if spec.inference.max_batch_size == 1:
            batcher.why_not_merged = "spec.model.inference.maxBatchSize is 1"
        warm_up(batcher, hardware.workers)

    definitions = owner.definitions if owner else {}
    return ServedModel(
        source=source,
        version=version,
        files=files,
        hardware=hardware,
        signatures={signature.name: signature for signature in signatures},
        ordered=positional,
        definitions={name: each for name, each in definitions.items() if name not in replaced},
        scheduler=Scheduler(spec.inference, workers=hardware.workers),
    )


def _open(source: ModelSource, files: ModelFiles, share: Share) -> Backend:
    spec = source.spec
    if spec.format not in (None, files.format):
        raise InvalidSpec(
            f"Model {source.name!r} is in the format {files.format}, but spec.model.format is "
            f"{spec.format}. Set it to {files.format}."
        )
    if share.gpu and files.format == "SavedModel":
        raise InvalidSpec(
            f"Model {source.name!r} is a SavedModel, which runs only on the CPU. Remove spec.gpu, "
            "or export the model to ONNX."
        )
    backend = open_backend(files.format, files.model, spec.inference)
    if spec.digest and backend.side_files and files.root.is_file():
        raise InvalidSpec(
            f"spec.model.digest covers {files.model.name}, but not its weights in "
            f"{listed(backend.side_files)}. Point the URI at their folder, and pin that."
        )
    return backend


def _place(
    backend: Backend, cuts: Sequence[Cut], share: Share
) -> tuple[Hardware, dict[Cut, Runner]]:
    if gpu := share.gpu:
        hardware = Hardware("cuda", gpu.count, threads_per_worker=max(1, share.cpus // gpu.count))
        try:
            return hardware, backend.load(cuts, hardware)
        except GpuUnavailable as error:
            if not gpu.allow_cpu_fallback:
                raise GpuUnavailable(
                    f"{error} To run on the CPU, set spec.gpu.allowCpuFallback, or pass "
                    "--device cpu to `modelet serve`."
                ) from error
            logger.warning("Running on the CPU, as spec.gpu.allowCpuFallback allows. %s", error)
    hardware = Hardware("cpu", workers=1, threads_per_worker=share.cpus)
    return hardware, backend.load(cuts, hardware)
