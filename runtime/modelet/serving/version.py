"""One loaded version of a model: its files, its worker process and its queue."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace

from modelet.errors import InvalidRequest
from modelet.model import (
    AnyValuesRefused,
    Cut,
    CutInfo,
    Hardware,
    InputsRefused,
    Runner,
    StoredSignature,
)
from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.calls import may_call
from modelet.serving.model import Leases, ServedModel
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.serving.signature import Signature
from modelet.serving.triton.shapes import Reshaped, served_config
from modelet.spec.formats import Format
from modelet.spec.inference import Inference
from modelet.storage import ModelFiles
from modelet.storage.snapshot import Snapshot
from modelet.tensors import Tensor, format_shape
from modelet.workers.model import CutRunner, WorkerModel
from modelet.workers.remote import Remote


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelVersion(ServedModel):
    files: ModelFiles
    snapshot: Snapshot
    hardware: Hardware
    loaded: WorkerModel
    scheduler: Scheduler

    @property
    def format(self) -> Format:
        return self.files.format

    @property
    def digest(self) -> str:
        return self.files.digest

    @property
    def settings(self) -> Inference:
        return self.scheduler.settings

    @property
    def is_in_use(self) -> bool:
        """A run can outlast the request that gave it up."""
        return bool(self.leases.count) or self.scheduler.is_running

    @property
    def remotes(self) -> list[Remote]:
        """What it has in worker processes."""
        python = self.adapter.python if self.adapter else None
        return [*self.loaded.remotes, *([python.remote] if python else [])]

    def require_room(self) -> None:
        self.scheduler.require_room()

    def why_not_merged(self, signature: Signature) -> str | None:
        return self.settings.why_not_merged or signature.batcher.why_not_merged

    async def predict_only(
        self, signature: Signature, tensors: Sequence[Tensor], names: Sequence[str]
    ) -> Tensors:
        """A stored signature computes no others."""
        if not signature.stored or len(names) == len(signature.outputs):
            return await super().predict_only(signature, tensors, names)
        stored = signature.stored
        runner = self._runner_of(stored.cut.inputs, [stored.outputs[n] for n in names], [stored])
        if config := served_config(signature):
            runner = Reshaped(runner, config, (entry.name for entry in signature.inputs), names)
        return await self._run(Batcher(runner), tensors, signature, tensors)

    async def predict_together(
        self, signatures: Sequence[Signature], given: Tensors
    ) -> list[list[Tensor]]:
        """The outputs of stored signatures that take examples, all from one run."""
        stored = [each.stored for each in signatures if each.stored]
        inputs = list(dict.fromkeys(each.cut.inputs[0] for each in stored))
        outputs = [name for each in stored for name in each.cut.outputs]
        batcher = Batcher(self._runner_of(inputs, outputs, stored))
        results = iter(await self._run(batcher, [*given] * len(inputs), signatures[0], given))
        return [[next(results) for _ in each.outputs] for each in signatures]

    def for_self_test(self) -> "ModelVersion":
        """A scheduler belongs to one event loop, and the model's own also feeds the metrics."""
        # The first runs are the slow ones, so the limit for callers' requests does not apply.
        patient = self.scheduler.settings.model_copy(update={"timeout_seconds": 3600})
        adapter = self.adapter.with_settings(patient) if self.adapter else None
        scheduler = Scheduler(patient, workers=1)
        return replace(
            self,
            scheduler=scheduler,
            adapter=adapter,
            cache=BoundedCache(),
            leases=Leases(),
            peers=self.peers.for_self_test(),
        )

    def close(self) -> None:
        for remote in self.remotes:
            remote.close()
        self.snapshot.close()

    def _runner_of(
        self, inputs: Sequence[str], outputs: Sequence[str], stored: Sequence[StoredSignature]
    ) -> Runner:
        """For one request, which picks these nodes from stored signatures."""
        cut, infos = Cut(tuple(inputs), tuple(outputs)), (self.loaded.cuts[s.cut] for s in stored)
        specs = {spec.name: spec for info in infos for spec in (*info.inputs, *info.outputs)}
        return CutRunner(self.loaded, cut, CutInfo.of_unloaded(cut, specs))

    def _submit(self, batcher: Batcher, tensors: Tensors) -> Awaitable[Tensors]:
        return self.scheduler.run(batcher, tensors)

    async def _run(
        self, batcher: Batcher, fed: Tensors, signature: Signature, given: Tensors
    ) -> Tensors:
        try:
            if self.takes_items:
                with may_call(self):
                    return await self.scheduler.run(batcher, fed)
            return await self.scheduler.run(batcher, fed)
        except AnyValuesRefused as error:  # Protocols know errors by their exact class.
            raise InvalidRequest(str(error)) from error
        except InputsRefused as error:
            inputs = "".join(
                f" {entry.title} has shape {format_shape(tensor.shape)}, and is declared as "
                f"{entry.spec}."
                for entry, tensor in zip(signature.inputs, given, strict=True)
                if not (signature.table and signature.table.hides_inputs)
            )
            raise InvalidRequest(
                f"The model cannot run on this request.{inputs} The cause: {error}."
            ) from error
