"""A version of a model, or a pipeline, as every protocol calls it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from modelet.errors import InvalidRequest, UnknownSignature, Unsupported, listed, quoted
from modelet.lists import AnyList
from modelet.offload import offload
from modelet.serving.adapter_runner import Objects, ServedAdapter
from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.calls import Peers, may_call
from modelet.serving.examples import read_examples
from modelet.serving.results import USE_PREDICT, Classes, Classification, Regression
from modelet.serving.row_axes import RowAxes, not_by_row
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.signature import Signature
from modelet.serving.source import SourceInfo
from modelet.serving.splitting import RowCheck
from modelet.spec.checks import Check
from modelet.spec.formats import Format
from modelet.spec.inference import Inference
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.tensors import Tensor
from modelet.values import Dialect

_Result = TypeVar("_Result")


class Leases:
    """Counts the requests that use a version, which is closed once it is retired and has none.

    Only the event loop counts, and only the manager's thread retires. Each writes its own field
    before it reads the other's, so they need no lock.
    """

    def __init__(self) -> None:
        self.count = 0
        self.is_retired = False

    def acquire(self) -> bool:
        """False if the version has left the catalog since it was looked up."""
        self.count += 1
        if self.is_retired:
            self.count -= 1
            return False
        return True

    def release(self) -> None:
        self.count -= 1


@dataclass(frozen=True, eq=False, kw_only=True)
class ServedModel(ABC):
    """A request that runs it must hold one of its `leases`."""

    source: SourceInfo
    version: int
    signatures: Mapping[str, Signature]
    unusable_signatures: Mapping[str, str] = field(default_factory=dict)
    """Why each stored signature that is not in `signatures` cannot be called."""
    partial: Mapping[str, Signature] = field(default_factory=dict)
    """Those of `unusable_signatures` that have some outputs to give, with just these outputs."""
    ordered: Signature | None
    """The ordered nodes, which stay as they are when serving_default is declared."""
    definitions: Mapping[str, bytes] = field(default_factory=dict)
    """A SavedModel's serialised `SignatureDef`s, but for those that a declared one replaces."""
    notes: Sequence[str] = ()
    """How a translated model differs from its original."""
    adapter: ServedAdapter | None = None
    adapter_hint: str | None = None
    """Why the adapter that the model's folder suggests could not be worked out."""
    cache: BoundedCache[Hashable, Any] = field(default_factory=BoundedCache)
    """For what a protocol has prepared for this version, which then goes when it does."""
    leases: Leases = field(default_factory=Leases)
    peers: Peers = field(default_factory=Peers)
    kept_checks: list[Check] = field(default_factory=list)
    """The first few short ones of its checksFile, which the gate leaves here as examples."""

    @property
    @abstractmethod
    def format(self) -> Format | Literal["Pipeline"]: ...

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @property
    @abstractmethod
    def settings(self) -> Inference: ...

    @abstractmethod
    def require_room(self) -> None:
        """Raises QueueFull. Asking first saves reading a request only to refuse it."""

    @abstractmethod
    def why_not_merged(self, signature: Signature) -> str | None: ...

    @abstractmethod
    def for_self_test(self) -> "ServedModel":
        """For requests of our own, from another event loop than the server's."""

    @abstractmethod
    def _run(
        self, batcher: Batcher, fed: Tensors, signature: Signature, given: Tensors
    ) -> Awaitable[Tensors]:
        """A refusal is told in terms of the signature, and of what was `given` for its inputs."""

    @abstractmethod
    def _submit(self, batcher: Batcher, tensors: Tensors) -> Awaitable[Tensors]:
        """For a run whose refusal no caller sees."""

    @cached_property
    def name(self) -> str:
        return self.source.name

    @cached_property
    def takes_items(self) -> bool:
        """Whether it is a Python model, which takes callers' objects with no adapter."""
        return bool(self.source.spec.entrypoint)

    @property
    def example_checks(self) -> list[Check]:
        return [*self.source.spec.checks, *self.kept_checks]

    @property
    def has_state(self) -> bool:
        signatures = (*self.signatures.values(), self.ordered)
        return any(each.batcher.runner.has_state for each in signatures if each)

    @property
    def positional(self) -> Signature:
        if self.ordered is None:
            self._refuse_unusable(DEFAULT_SIGNATURE)
            raise InvalidRequest(
                f"Model {self.name!r} has no positions, as it has no signature serving_default. "
                "Set spec.model.orderedInputNodes and orderedOutputNodes."
            )
        return self.ordered

    def signature(self, name: str, only: Sequence[str] = ()) -> Signature:
        """`only` has the outputs that will be given to `predict_only`."""
        name = name or DEFAULT_SIGNATURE
        if signature := self.signatures.get(name):
            return signature
        partial = self.partial.get(name)
        if only and partial and partial.stored and partial.stored.left_out.isdisjoint(only):
            return partial
        self._refuse_unusable(name)
        raise UnknownSignature(
            f"Model {self.name!r} has no signature {quoted(name)}. "
            f"Its signatures are {listed([*self.signatures, *self.unusable_signatures])}."
        )

    def predict(self, signature: Signature, tensors: Tensors) -> Awaitable[Tensors]:
        return self._run(signature.batcher, tensors, signature, tensors)

    async def require_rows(
        self,
        signature: Signature,
        tensors: Tensors,
        outputs: Tensors,
        *,
        remedy: str,
        only: Collection[int | None] | None = None,
    ) -> None:
        """Before outputs are cut along their first dimension. `only` has their positions."""
        if not signature.batcher.rows_come_first:
            check = RowCheck(self._submit, self.cache, signature.batcher, tensors, outputs)
            await check.require_rows_first(signature.outputs, only, remedy)

    async def row_axes(self, batcher: Batcher, tensors: Tensors, outputs: Tensors) -> RowAxes:
        return await RowCheck(self._submit, self.cache, batcher, tensors, outputs).axes()

    async def predict_only(
        self, signature: Signature, tensors: Sequence[Tensor], names: Sequence[str]
    ) -> Tensors:
        """The outputs with these distinct names."""
        results = await self.predict(signature, tensors)
        return list(map(dict(zip(signature.outputs, results, strict=True)).__getitem__, names))

    async def adapt(self, objects: Objects, finish: Callable[[Any], _Result]) -> list[_Result]:
        """What `finish` makes of the adapter's answer to each object."""
        adapter = self.adapter
        assert adapter

        def run(tensors: Tensors) -> Awaitable[Tensors]:
            return self._run(adapter.batcher, tensors, adapter.signature, tensors)

        async def run_one_row(tensors: Tensors) -> Tensors:
            """`only_row` looks at the first dimension, and would miss rows that are in another."""
            outputs = await run(tensors)
            if adapter.batcher.layout(tensors)[0] > 1:
                axes = await self.row_axes(adapter.batcher, tensors, outputs)
                names = adapter.signature.outputs
                for name, output, axis in zip(names, outputs, axes, strict=True):
                    if axis:
                        raise not_by_row(name, output, axis, "Send several rows as several items.")
            return outputs

        side = adapter.spec.output
        may_miss_rows = side and not side.python and not adapter.batcher.rows_come_first
        with may_call(self) if adapter.python else nullcontext():
            return await adapter.answer(objects, run_one_row if may_miss_rows else run, finish)

    def classification(self, signature: Signature) -> Classification:
        self._refuse_items("classify")
        if isinstance(signature.classification, str):
            able = [s.name for s in self.signatures.values() if type(s.classification) is not str]
            raise self._cannot("Classify", signature.classification, signature, able)
        return signature.classification

    def regression(self, signature: Signature) -> Regression:
        self._refuse_items("regress")
        if isinstance(signature.regression, str):
            able = [s.name for s in self.signatures.values() if type(s.regression) is not str]
            raise self._cannot("Regress", signature.regression, signature, able)
        return signature.regression

    async def classify(self, signature: Signature, examples: AnyList, dialect: Dialect) -> Classes:
        reader = self.classification(signature)
        if reader.signature:
            scores = self.signatures[reader.signature]
            signature = replace(signature, outputs=scores.outputs, batcher=scores.batcher)
        tensors = await offload(read_examples, signature, examples, dialect)
        outputs = await self.predict(signature, tensors)
        classes = await offload(reader.read, outputs, len(examples))
        await self.require_rows(signature, tensors, outputs, remedy=USE_PREDICT, only=reader.reads)
        return classes

    async def regress(self, signature: Signature, examples: AnyList, dialect: Dialect) -> Tensor:
        reader = self.regression(signature)
        tensors = await offload(read_examples, signature, examples, dialect)
        outputs = await self.predict(signature, tensors)
        values = await offload(reader.read, outputs, len(examples))
        await self.require_rows(signature, tensors, outputs, remedy=USE_PREDICT, only=reader.reads)
        return values

    def _refuse_items(self, verb: str) -> None:
        if self.takes_items:
            raise InvalidRequest(f"A Python model does not {verb}. Use :predict or /v1/serving.")

    def _refuse_unusable(self, name: str) -> None:
        if name in self.unusable_signatures:
            raise Unsupported(self.unusable_signatures[name])

    def _cannot(
        self, method: str, needs: str, signature: Signature, able: list[str]
    ) -> InvalidRequest:
        has = ", ".join(f"{name!r} ({spec})" for name, spec in signature.outputs.items())
        remedy = f"Declare a signature with method {method}, or use predict."
        if able:
            remedy = f"Set signature_name to one of {listed(able)}."
        elif self.format == "Pipeline":
            remedy = "Change the pipeline's outputs, or use predict."
        return InvalidRequest(
            f"To {method.lower()}, signature {signature.name!r} needs {needs}. "
            f"Its outputs are {has}. {remedy}"
        )
