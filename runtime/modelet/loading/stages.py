"""From verified files to a version that is ready for requests."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from modelet.backends import open_backend
from modelet.backends.resetting import Resettable
from modelet.errors import InvalidSpec, ModeletError, ModelLoadFailed, listed
from modelet.formats.unsupported import refuse_pointers, refuse_unsupported
from modelet.limits import TENSORS
from modelet.loading.adapter import with_adapter
from modelet.loading.placement import Allocation, place
from modelet.loading.signatures.declared import bind, plan_signatures
from modelet.loading.signatures.optional_inputs import with_optional_inputs
from modelet.loading.signatures.stored import bind_stored, explain_faults, require_usable
from modelet.loading.sources import ModelSource
from modelet.loading.triton.autocomplete import configure
from modelet.loading.triton.selection import select_aliases, select_nodes
from modelet.loading.warmup import WarmupTimeout, warm_up
from modelet.model import Backend, Cut, Hardware, Runner, StoredSignature, StoredSignatures
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.inline_estimator import InlineEstimator
from modelet.serving.scheduling.row_by_row import RowByRow, takes_one_row
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.serving.signature import DEFAULT_SIGNATURE
from modelet.serving.triton.config import TritonConfig
from modelet.spec.formats import SUPPORT
from modelet.spec.inference import Inference
from modelet.storage import ModelFiles
from modelet.tensors import STRING


def load_version(
    source: ModelSource, version: int, files: ModelFiles, share: Allocation, *, warm_up: bool = True
) -> ServedModel:
    try:
        with suppress(WarmupTimeout):
            return _load(source, version, files, share, probe=warm_up)
        return _load(source, version, files, share, probe=False)
    except ModeletError:
        raise
    except Exception as error:  # A file that parses can still be damaged in countless ways.
        raise ModelLoadFailed(
            f"Cannot load {files.model.name}: {type(error).__name__}: {error}. "
            "It may be damaged: export or copy it again."
        ) from error


def _load(
    source: ModelSource, version: int, files: ModelFiles, share: Allocation, *, probe: bool
) -> ServedModel:
    spec = source.spec
    backend = _open(source, files, share)
    owner = backend.stored_signatures
    config = source.config_of(source.main_signature)
    if owner:
        require_usable(owner, spec)
    elif config:
        spec = select_nodes(config, spec, backend)
    ordered, declared = plan_signatures(spec, backend, config)
    replaced = {draft.declared.name for draft in declared}
    if ordered and (not owner or spec.ordered_input_nodes or spec.ordered_output_nodes):
        replaced.add(DEFAULT_SIGNATURE)
    stored = {each.name: each for each in (owner.callable if owner else ())}
    if config and owner and source.main_signature not in replaced:
        stored[config.signature] = _select(config, owner, stored)
    kept = [each for each in stored.values() if each.name not in replaced]

    cuts = [each.cut for each in (ordered, *declared) if each] + [each.cut for each in kept]
    hardware, runners = place(backend, cuts, share, spec.inference)
    shared = {
        cut: Batcher(RowByRow(runner) if takes_one_row(runner) else runner)
        for cut, runner in runners.items()
    }

    def batcher_for(
        name: str, cut: Cut, inputs: Collection[str], outputs: Collection[str]
    ) -> Batcher:
        if described := source.config_of(name):
            return Batcher(configure(shared[cut].runner, described, inputs, outputs))
        return shared[cut]

    positional, signatures = None, []
    if ordered and DEFAULT_SIGNATURE in replaced:
        cut = ordered.cut
        batcher = batcher_for(DEFAULT_SIGNATURE, cut, cut.inputs, cut.outputs)
        positional = bind(ordered, batcher, backend.classifier, files)
        signatures.append(with_optional_inputs(positional, cut, backend))
    elif ordered:
        positional = bind(ordered, shared[ordered.cut], backend.classifier, files)
    signatures += [
        bind_stored(
            each,
            owner,
            runners[each.cut],
            batcher_for(each.name, each.cut, each.inputs, each.outputs),
        )
        for each in kept
        if owner
    ]
    signatures += [bind(each, shared[each.cut], backend.classifier, files) for each in declared]
    batchers = dict.fromkeys(each.batcher for each in (positional, *signatures) if each)
    if probe:
        _try_with_state([each for each in batchers if each.runner.has_state], backend)
    for batcher in batchers:
        if _may_run_on_the_loop(batcher, spec.inference, hardware, files):
            batcher.pace = InlineEstimator()
        _settle_merging(batcher, spec.inference, hardware, probe)

    definitions = owner.definitions if owner else {}
    partial = {each.name: each for each in signatures if each.own and each.own.left_out}
    whole = {each.name: each for each in signatures if each.name not in partial}
    model = ServedModel(
        source=source,
        version=version,
        files=files,
        hardware=hardware,
        signatures=whole,
        faults=explain_faults(owner, whole) if owner else {},
        partial=partial,
        ordered=positional,
        definitions={name: each for name, each in definitions.items() if name not in replaced},
        scheduler=Scheduler(
            spec.inference,
            workers=hardware.workers,
            runs_on_one_core=hardware.device == "cpu" and hardware.threads_per_worker == 1,
            backlog=TENSORS,
        ),
    )
    return with_adapter(model, backend.classifier)


def _select(
    config: TritonConfig, owner: StoredSignatures, stored: dict[str, StoredSignature]
) -> StoredSignature:
    """A configuration that lists only outputs that can be computed makes a signature whole."""
    own = stored.get(config.signature)
    fault = owner.faults.get(config.signature)
    if fault and (own is None or own.left_out & config.outputs.keys()):
        raise config.refusal(f"the signature {config.signature!r} cannot be called: {fault}")
    selected = select_aliases(config, stored)
    return replace(selected, left_out=frozenset()) if config.outputs else selected


def _open(source: ModelSource, files: ModelFiles, share: Allocation) -> Backend:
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
    if share.gpu and not SUPPORT[files.format].can_use_gpu:
        raise InvalidSpec(
            f"Model {source.name!r} is a {files.format}, which runs only on the CPU. Remove "
            "spec.gpu, or export the model to ONNX."
        )
    refuse_unsupported(files.model)
    backend = open_backend(files.format, files.model, spec.inference)
    refuse_pointers(files.model.parent / name for name in backend.side_files)
    if spec.digest and backend.side_files and files.root.is_file():
        raise InvalidSpec(
            f"spec.model.digest covers {files.model.name}, but not its weights in "
            f"{listed(backend.side_files)}. Point the URI at their folder, and pin that."
        )
    return backend


def _try_with_state(batchers: Collection[Batcher], backend: Backend) -> None:
    """Comes before any other warm-up, which the reset would undo."""
    if batchers and isinstance(backend, Resettable) and backend.can_reset:
        with suppress(WarmupTimeout):
            for batcher in batchers:
                warm_up(batcher, devices=1)
        backend.reset()


def _may_run_on_the_loop(
    batcher: Batcher, settings: Inference, hardware: Hardware, files: ModelFiles
) -> bool:
    # The proof also shows that shapes alone decide the work, unless there are texts.
    has_texts = any(spec.dtype == STRING for spec in batcher.runner.inputs)
    is_steady = not (batcher.why_not_merged or has_texts)
    # In TensorFlow even a quick run waits for the threads that other workers' runs hold.
    may_wait = hardware.device != "cpu" or (files.format == "SavedModel" and hardware.workers > 1)
    return is_steady and not may_wait and settings.mode != "Sequential"


def _settle_merging(batcher: Batcher, settings: Inference, hardware: Hardware, probe: bool) -> None:
    runner = batcher.runner
    vouched = settings.merging == "Always"
    if settings.merging == "Never":
        batcher.why_not_merged = settings.why_not_merged
    elif vouched and _has_rows_to_merge(runner):
        batcher.objection, batcher.why_not_merged = batcher.why_not_merged, None
    if probe and not runner.has_state:
        warm_up(batcher, hardware.devices, vouched=vouched)
    elif not probe and not vouched:
        batcher.why_not_merged = "The model did not finish on made-up inputs"


def _has_rows_to_merge(runner: Runner) -> bool:
    return (
        not runner.has_state
        and not runner.value_sized
        and runner.row_dependence != RowByRow.row_dependence
        and any(spec.has_rows for spec in runner.inputs)
        and all(spec.has_rows for spec in runner.outputs)
    )
