"""Decides which signatures a model gets before it is loaded, and binds them afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from modelet.loading.signatures.columns import with_table
from modelet.loading.signatures.declared import Check, UnboundSignature, bind, plan_declared
from modelet.loading.signatures.stored import bind_stored, require_usable
from modelet.loading.tables import logged_columns
from modelet.loading.triton.autocomplete import configure, select_aliases, select_nodes
from modelet.model import Cut, CutInfo, ModelInfo, Runner, StoredSignature
from modelet.serving.scheduling.batcher import Batcher, Layout, Outcome, Tensors
from modelet.serving.scheduling.row_by_row import RowByRow, takes_one_row
from modelet.serving.signature import Input, Signature
from modelet.serving.source import SourceInfo
from modelet.serving.triton.shapes import View, served_config, views
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.storage import ModelFiles
from modelet.tensors import Tensor
from modelet.workers.model import CutRunner, WorkerModel


@dataclass(frozen=True)
class SignaturePlan:
    ordered: UnboundSignature | None
    declared: Sequence[UnboundSignature]
    stored: Sequence[StoredSignature]
    """But for those that are replaced."""
    replaced: Collection[str]
    """The names that the ordered nodes and the declared signatures take."""

    @property
    def cuts(self) -> list[Cut]:
        unbound = [each.cut for each in (self.ordered, *self.declared) if each]
        return unbound + [each.cut for each in self.stored]


def plan_signatures(
    source: SourceInfo, info: ModelInfo, check: Check, *, has_stored: bool
) -> SignaturePlan:
    """Pure. `has_stored` says whether the format stores signatures."""
    spec, config = source.spec, source.config_of(source.main_signature)
    if has_stored:
        require_usable(info, spec)
    elif config:
        spec = select_nodes(config, spec, info, check)
    ordered, declared = plan_declared(spec, info, check, config)
    replaced = {each.declared.name for each in declared}
    if ordered and (not has_stored or spec.ordered_input_nodes or spec.ordered_output_nodes):
        replaced.add(DEFAULT_SIGNATURE)
    stored = {name: each for name, each in info.signatures.items() if name not in replaced}
    if config and has_stored and source.main_signature not in replaced:
        stored[config.signature] = select_aliases(config, info)
    return SignaturePlan(ordered, declared, list(stored.values()), replaced)


def bind_signatures(
    plan: SignaturePlan, loaded: WorkerModel, source: SourceInfo, info: ModelInfo, files: ModelFiles
) -> tuple[Signature | None, list[Signature]]:
    """The ordered nodes, and all that have a name. Those of one cut share a batcher."""
    shared = {cut: Batcher(_runner(loaded, cut)) for cut in loaded.cuts}

    def batcher_for(
        name: str, cut: Cut, inputs: Collection[str], outputs: Collection[str]
    ) -> Batcher:
        if config := source.config_of(name):
            return Batcher(configure(shared[cut].runner, config, inputs, outputs))
        return shared[cut]

    ordered, named = None, []
    if plan.ordered and DEFAULT_SIGNATURE in plan.replaced:
        cut = plan.ordered.cut
        batcher = batcher_for(DEFAULT_SIGNATURE, cut, cut.inputs, cut.outputs)
        ordered = bind(plan.ordered, batcher, info.classifier, files)
        named.append(with_optional_inputs(ordered, cut, loaded.cuts[cut]))
    elif plan.ordered:
        ordered = bind(plan.ordered, shared[plan.ordered.cut], info.classifier, files)
    for each in plan.stored:
        named.append(bind_stored(each, batcher_for(each.name, each.cut, each.inputs, each.outputs)))
    named += [bind(each, shared[each.cut], info.classifier, files) for each in plan.declared]
    if info.methods:
        named = [_with_scores(each, named) for each in named]
    logged = logged_columns(files) if not source.spec.ordered_input_nodes else []
    ordered = ordered and with_table(ordered, info.columns, logged)
    return ordered, [with_table(each, info.columns, logged) for each in named]


def _with_scores(signature: Signature, named: Sequence[Signature]) -> Signature:
    """A table classifier's `predict` gives no scores, so classify reads `predict_proba`."""
    if signature.name == DEFAULT_SIGNATURE and isinstance(signature.classification, str):
        for each in named:
            takes_the_same = each.batcher.runner.inputs == signature.batcher.runner.inputs
            reader = each.classification
            if each.name == "predict_proba" and takes_the_same and not isinstance(reader, str):
                return replace(signature, classification=replace(reader, signature=each.name))
    return signature


def _runner(loaded: WorkerModel, cut: Cut) -> Runner:
    runner = CutRunner(loaded, cut)
    return RowByRow(runner) if takes_one_row(runner) else runner


def with_optional_inputs(signature: Signature, cut: Cut, info: CutInfo) -> Signature:
    """`signature` has the cut's inputs, and gains its optional nodes."""
    config = served_config(signature)
    # Triton never adds them to a configuration, and a batch dimension would not fit most.
    if not cut.optional or (config and config.max_batch_size and not config.inputs):
        return signature
    nodes, values = zip(*info.defaults, strict=True)
    shown = (
        views("input", cut.optional, nodes, config.inputs, config)
        if config
        else list(map(View, nodes))
    )
    defaults = list(map(View.to_caller, shown, values))
    inputs = (
        Input(name, view.outer, (name,), default, default_is_stored=True)
        for name, view, default in zip(cut.optional, shown, defaults, strict=True)
    )
    return replace(
        signature,
        inputs=(*signature.inputs, *inputs),
        batcher=_OptionalBatcher(signature.batcher.runner, shown, defaults),
        fixed_inputs=signature.fixed_inputs.difference(cut.optional),
    )


class _OptionalBatcher(Batcher):
    """Merging is proven only for the stored values, so a request that gives its own runs alone."""

    def __init__(self, runner: Runner, shown: Sequence[View], defaults: Tensors) -> None:
        super().__init__(runner)
        self._shown = shown
        self._defaults = defaults
        self._required = len(runner.inputs)

    def layout(self, tensors: Tensors) -> Layout:
        rows, key = super().layout(tensors[: self._required])
        return rows, key if len(self._fed(tensors)) == self._required else None

    async def run(
        self, requests: Sequence[Tensors], rows: Sequence[int], worker: int
    ) -> list[Outcome]:
        return await super().run(list(map(self._fed, requests)), rows, worker)

    async def run_split(self, tensors: Tensors, part: range, worker: int) -> Tensors:
        return await super().run_split(self._fed(tensors), part, worker)

    def _fed(self, tensors: Tensors) -> list[Tensor]:
        required, optional = list(tensors[: self._required]), tensors[self._required :]
        if all(given is default for given, default in zip(optional, self._defaults, strict=True)):
            return required
        return [*required, *map(View.to_model, self._shown, optional)]
