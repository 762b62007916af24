"""A pipeline: a served model that has no queue of its own, and sends a request through others'.

A request's tensors lie in numbered slots: first its inputs, and then each step's outputs.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from time import perf_counter
from typing import Any, Literal

from modelet.errors import BadRow, InvalidRequest, QueueFull, RequestError, RunTimeout, listed
from modelet.model import Apart, Split
from modelet.offload import offload
from modelet.serving.model import Leases, ServedModel
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.scheduling.timeouts import Timeouts
from modelet.serving.signature import Signature
from modelet.spec.inference import Inference
from modelet.spec.pipeline import Pipeline, Step
from modelet.tensors import Tensor, TensorSpec
from modelet.timeline import MAX_SPANS, Outcome, StepSpan, Timeline, current_timeline

PIPELINE: Literal["Pipeline"] = "Pipeline"


@dataclass(eq=False, slots=True)
class BoundStep:
    spec: Step
    model: ServedModel
    signature: Signature
    reads: tuple[int, ...]
    """A slot for each of `spec.inputs`."""
    writes: slice
    arrange: Callable[[Tensors], Tensors]
    """Makes the signature's inputs of what it reads."""
    takes_columns: bool
    """Whether that is a table, which may take long."""
    observers: Mapping[Outcome, Callable[[float], None]] | None = None
    """Are told the seconds that a request has spent in it."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def needs(self) -> set[str]:
        return {link.step for link in self.spec.inputs}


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
        self._timeouts = Timeouts(self.timeout)
        self._results = [slot for slot, _ in outputs]
        self._empty = [None] * (steps[-1].writes.stop - len(inputs))
        self._is_chain = all(a.name in b.needs for a, b in pairwise(steps))

    async def run(
        self, tensors: Sequence[Tensor], worker: int = 0, split: Split | Apart | None = None
    ) -> list[Tensor]:
        slots: list[Any] = [*tensors, *self._empty]
        request = current_timeline.get() or Timeline(0, None)
        task = self._timeouts.enter()
        try:
            if self._is_chain:  # Tasks would cost more than a small model does.
                await self._run_in_turn(self.steps, slots, request)
            else:
                await self._run_branches(slots, request)
        except BaseException:
            if self._timeouts.leave(task):
                raise self._too_late(slots) from None
            raise
        self._timeouts.leave(task)
        return [*map(slots.__getitem__, self._results)]

    def failure(self, step: BoundStep, error: RequestError) -> RequestError:
        """Of the same kind, and so with the same status. Other requests may have `error` too."""
        kind = InvalidRequest if isinstance(error, BadRow) else type(error)
        return kind(
            f"In pipeline {self.name!r}, {step_title(step.spec, step.model)} failed. {error}"
        )

    async def _run_branches(self, slots: list[Any], request: Timeline) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}

        async def run_when_ready(step: BoundStep) -> None:
            for name in step.needs & tasks.keys():
                await tasks[name]
            await self._run_in_turn([step], slots, request)

        # No TaskGroup, which before Python 3.13 leaves the connection's task marked as cancelled.
        for step in self.steps:
            tasks[step.name] = asyncio.create_task(run_when_ready(step))
        try:
            await asyncio.gather(*tasks.values())
        finally:
            if stopped := [task for task in tasks.values() if task.cancel()]:
                await asyncio.wait(stopped)
            tasks.clear()  # They hold any error, whose traceback holds this frame.
            stopped.clear()

    async def _run_in_turn(
        self, steps: Sequence[BoundStep], slots: list[Any], request: Timeline
    ) -> None:
        ended, read = perf_counter(), slots.__getitem__
        for step in steps:
            outcome: Outcome = "failed"
            started, given = ended, [*map(read, step.reads)]
            try:
                if step.takes_columns:
                    fed = await offload(step.arrange, given)
                else:
                    fed = step.arrange(given)
                slots[step.writes] = await step.model.predict(step.signature, fed)
                outcome = "answered"
            except RequestError as error:
                raise self.failure(step, error) from error
            except asyncio.CancelledError:
                outcome = "cancelled"
                raise
            finally:
                ended = perf_counter()
                if step.observers:
                    step.observers[outcome](ended - started)
                if request.steps is not None and len(request.steps) < MAX_SPANS:
                    request.steps.append(self._span(step, outcome, started, ended, request))

    def _span(
        self, step: BoundStep, outcome: Outcome, started: float, ended: float, request: Timeline
    ) -> StepSpan:
        model = step.model
        was_queued = outcome == "answered" and not isinstance(model, ServedPipeline)
        moments = started, request.last_running if was_queued else 0, ended
        return StepSpan(self.name, step.name, model.name, model.version, outcome, *moments)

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
