"""Decides which signatures a model gets before it is loaded, and binds them afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from modelet.loading.signatures.declared import Check, UnboundSignature, bind, plan_declared
from modelet.loading.signatures.optional_inputs import with_optional_inputs
from modelet.loading.signatures.stored import bind_stored, require_usable
from modelet.loading.triton.autocomplete import configure
from modelet.loading.triton.selection import select_aliases, select_nodes
from modelet.model import Cut, CutRunner, LoadedModel, ModelInfo, Runner, StoredSignature
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.row_by_row import RowByRow, takes_one_row
from modelet.serving.signature import DEFAULT_SIGNATURE, Signature
from modelet.serving.source import SourceInfo
from modelet.storage import ModelFiles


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
    plan: SignaturePlan, loaded: LoadedModel, source: SourceInfo, info: ModelInfo, files: ModelFiles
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
    return ordered, named


def _runner(loaded: LoadedModel, cut: Cut) -> Runner:
    runner = CutRunner(loaded, cut)
    return RowByRow(runner) if takes_one_row(runner) else runner
