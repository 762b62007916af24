"""Works out a revision's contract where it will not serve: on the CPU, and with few runs."""

from collections.abc import Sequence
from dataclasses import replace

from modelet.gate import before_serving
from modelet.gate.contract.derive import contract_of, python_contract
from modelet.gate.contract.schema import Contract
from modelet.loading.sources import ModelSource
from modelet.loading.versions.manager import BeforeServing, ModelManager
from modelet.protocols.tensorflow import warmup
from modelet.serving.model import ServedModel
from modelet.spec.adapter import Adapter
from modelet.spec.pipeline import Pipeline
from modelet.spec.pod_api import MAX_CONTRACT_BYTES
from modelet.spec.tensorflow import TensorflowServing


def record_contract(
    sources: Sequence[ModelSource],
    settings: TensorflowServing | None = None,
    *,
    pipelines: Sequence[Pipeline] = (),
    on_passed: BeforeServing = lambda model: None,
) -> str:
    """Packed. Raises StartupError. `on_passed` is given each version that would serve."""
    deciding = {each.name for each in sources if _requests_decide(each)}

    def replay(model: ServedModel) -> None:
        if model.name in deciding:
            warmup.replay(model)

    checks = before_serving(settings or TensorflowServing(), replay_warmup=False)
    # The warm-up can fail a version, in whose place an older one would serve.
    manager = ModelManager(
        gpu=None,
        warm_up=any(len(each.list_versions()) > 1 for each in sources),
        before_serving=[replay, *checks, on_passed],
        pipelines=[e if deciding else e.model_copy(update={"checks": []}) for e in pipelines],
    )
    to_load = (each for each in sources if not each.spec.entrypoint)
    manager.apply([_without_python(_with_deciding_checks(each)) for each in to_load])
    specs = {each.name: each.spec for each in sources}
    models = (
        replace(each, source=replace(each.source, spec=specs.get(each.name, each.source.spec)))
        for each in manager.catalog.defaults()
    )
    loaded = {each.name: each for each in contract_of(models).models}
    files = (each for each in sources if not each.is_ensemble)
    every = [python_contract(e) if e.spec.entrypoint else loaded.pop(e.name) for e in files]
    every += loaded.values()  # The pipelines, which come last in a server too.
    return Contract(format=1, models=every).pack(limit=MAX_CONTRACT_BYTES)


def _requests_decide(source: ModelSource) -> bool:
    """Checks and warm-up requests matter here only where an older version would serve in place of
    one that fails. They cannot be judged without the model's Python."""
    return len(source.list_versions()) > 1 and not source.spec.runs_python


def _with_deciding_checks(source: ModelSource) -> ModelSource:
    if _requests_decide(source):
        return source
    return replace(source, spec=source.spec.model_copy(update={"checks": [], "checks_file": None}))


def _without_python(source: ModelSource) -> ModelSource:
    """The container that fetches has the store's credentials, so it runs no code of the store's."""
    adapter = source.spec.adapter
    if not adapter or not adapter.runs_python:
        return source
    written = adapter.as_written()
    rest = {key: side for key, side in written.items() if "python" not in (key, *side)}
    spec = source.spec.model_copy(update={"adapter": Adapter.parse(rest) if rest else None})
    return replace(source, spec=spec)
