"""A pipeline: a served model that has no queue of its own, and sends a request through others'.

A request's tensors lie in numbered slots: first its inputs, and then each step's outputs.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from time import perf_counter
from typing import Any, Literal, Protocol

from modelet.errors import BadRow, InvalidRequest, QueueFull, RequestError, RunTimeout, listed
from modelet.model import Split
from modelet.offload import offload
from modelet.serving.model import Leases, ServedModel
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.signature import Signature
from modelet.spec.inference import Inference
from modelet.spec.pipeline import Pipeline, Step
from modelet.tensors import Tensor, TensorSpec
from modelet.timeline import Outcome, StepSpan, Timeline, current_timeline

PIPELINE: Literal["Pipeline"] = "Pipeline"
# A request of many instances may go through a pipeline once for each.
_MAX_SPANS = 256


class StepObserver(Protocol):
    def __call__(self, step: str, outcome: Outcome, seconds: float, /) -> None: ...


@dataclass(frozen=True, eq=False)
class BoundStep:
    spec: Step
    model: ServedModel
    signature: Signature
    reads: tuple[int, ...]
    """A slot for each of `spec.inputs`."""
    writes: slice
    arrange: Callable[[Tensors], Tensors]
    """Makes the signature's inputs of what it reads."""

    @cached_property
    def name(self) -> str:
        return self.spec.name

    @property
    def title(self) -> str:
        return step_title(self.spec, self.model)

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(link.step for link in self.spec.inputs)

    @cached_property
    def takes_columns(self) -> bool:
        return bool(self.signature.table and self.signature.table.hides_inputs)


def step_title(step: Step, model: ServedModel) -> str:
    return f"step {step.name!r} (model {model.name!r}, version {model.version})"


class PipelineRunner:
    """A `Runner` that needs no worker, as it only waits for its steps."""

    row_dependence = None
    """It adds none to that of its steps."""

    def __init__(
        self,
        name: str,
        steps: Sequence[BoundStep],
        inputs: list[TensorSpec],
        outputs: Sequence[tuple[int, TensorSpec]],
    ) -> None:
        """Each step comes after those that it needs. `outputs` have their slots."""
        self.name, self.steps, self.inputs = name, steps, inputs
        self.outputs = [spec for _, spec in outputs]
        self.has_state = any(step.signature.batcher.runner.has_state for step in steps)
        self.value_sized: dict[int, str] = {}
        self.timeout = max(step.model.settings.timeout_seconds for step in steps)
        self.observer: StepObserver | None = None
        self._results = [slot for slot, _ in outputs]
        self._empty = [None] * (steps[-1].writes.stop - len(inputs))
        self._is_chain = all(a.name in b.needs for a, b in pairwise(steps))

    async def run(
        self, tensors: Sequence[Tensor], worker: int = 0, split: Split | None = None
    ) -> list[Tensor]:
        slots: list[Any] = [*tensors, *self._empty]
        request = current_timeline.get() or Timeline(0, None)
        if request.steps is None:
            request.steps = []
        try:
            async with asyncio.timeout(self.timeout):
                if self._is_chain:  # Tasks would cost more than a small model does.
                    for step in self.steps:
                        await self._run_step(step, slots, request)
                else:
                    await self._run_branches(slots, request)
        except TimeoutError:
            raise self._too_late(slots) from None
        return [slots[slot] for slot in self._results]

    def failure(self, step: BoundStep, error: RequestError) -> RequestError:
        """Of the same kind, and so with the same status. Other requests may have `error` too."""
        kind = InvalidRequest if isinstance(error, BadRow) else type(error)
        return kind(f"In pipeline {self.name!r}, {step.title} failed. {error}")

    async def _run_branches(self, slots: list[Any], request: Timeline) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}

        async def run_when_ready(step: BoundStep) -> None:
            for name in step.needs & tasks.keys():
                await tasks[name]
            await self._run_step(step, slots, request)

        try:
            async with asyncio.TaskGroup() as group:  # In which a failure cancels the rest.
                for step in self.steps:
                    tasks[step.name] = group.create_task(run_when_ready(step))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            tasks.clear()  # They hold any error, whose traceback holds this frame.

    async def _run_step(self, step: BoundStep, slots: list[Any], request: Timeline) -> None:
        model, given = step.model, [slots[slot] for slot in step.reads]
        outcome: Outcome = "failed"
        started, running = perf_counter(), 0.0
        try:
            fed = await offload(step.arrange, given) if step.takes_columns else step.arrange(given)
            slots[step.writes] = await model.predict(step.signature, fed)
            outcome, running = "answered", request.last_running
        except RequestError as error:
            raise self.failure(step, error) from error
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            ended = perf_counter()
            if self.observer:
                self.observer(step.name, outcome, ended - started)
            if request.steps is not None and len(request.steps) < _MAX_SPANS:
                running = 0 if isinstance(model, ServedPipeline) else running
                names = self.name, step.name, model.name, model.version
                request.steps.append(StepSpan(*names, outcome, started, running, ended))

    def _too_late(self, slots: list[Any]) -> RunTimeout:
        unfinished = {step.name for step in self.steps if slots[step.writes.start] is None}
        late = [e.name for e in self.steps if e.name in unfinished and not e.needs & unfinished]
        return RunTimeout(
            f"Pipeline {self.name!r} did not finish within {self.timeout:g} s, the longest "
            f"inference.timeoutSeconds of its models, and was at the step {listed(late)}. Send "
            "less, or raise that."
        )


class StepLeases(Leases):
    """A request leases the versions of all steps as it begins, and so keeps them to its end."""

    def __init__(self, models: Sequence[ServedModel]) -> None:
        super().__init__()
        self._parts = [model.leases for model in dict.fromkeys(models)]

    def acquire(self) -> bool:
        for count, part in enumerate(self._parts):
            if not part.acquire():
                for held in self._parts[:count]:
                    held.release()
                return False
        return True

    def release(self) -> None:
        for part in self._parts:
            part.release()


@dataclass(frozen=True, eq=False, kw_only=True)
class ServedPipeline(ServedModel):
    """It is bound to versions of its steps' models, and replaced whenever one of those is."""

    spec: Pipeline
    runner: PipelineRunner
    rebind: Callable[[Sequence[ServedModel]], "ServedPipeline"]
    """Gives the same pipeline with other models, one for each of `steps`."""

    @property
    def steps(self) -> Sequence[BoundStep]:
        return self.runner.steps

    @property
    def format(self) -> Literal["Pipeline"]:
        return PIPELINE

    @cached_property
    def digest(self) -> str:
        """Of its links, and of the bytes of its steps' models."""
        links = self.spec.model_dump_json(include={"steps", "outputs"}, exclude_unset=True)
        lines = [links, *(step.model.digest for step in self.steps)]
        return "sha256:" + hashlib.sha256("\n".join(lines).encode()).hexdigest()

    @cached_property
    def settings(self) -> Inference:
        return self.source.spec.inference.model_copy(
            update={"timeout_seconds": self.runner.timeout}
        )

    def require_room(self) -> None:
        """In every step, as the work of those before a full one would be wasted."""
        for step in self.runner.steps:
            try:
                step.model.require_room()
            except QueueFull as error:
                raise self.runner.failure(step, error) from error

    def why_not_merged(self, signature: Signature) -> str | None:
        for step in self.steps:
            if reason := step.model.why_not_merged(step.signature):
                return f"In step {step.name!r}: {reason}"
        return None

    def for_self_test(self) -> "ServedPipeline":
        return self.rebind([step.model.for_self_test() for step in self.steps])

    def _run(
        self, batcher: Batcher, fed: Tensors, signature: Signature, given: Tensors
    ) -> Awaitable[Tensors]:
        return batcher.runner.run(fed, 0)

    def _submit(self, batcher: Batcher, tensors: Tensors) -> Awaitable[Tensors]:
        return batcher.runner.run(tensors, 0)
