"""Takes callers' objects through an adapter and the model, without ever holding up the loop."""

import asyncio
import base64
import copy
import io
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from modelet.adapters.base import Reader, Writer
from modelet.adapters.binding import BoundAdapter
from modelet.adapters.python import ContextLost
from modelet.adapters.python_api import Context
from modelet.budget import UNMETERED, Account, current_account, scratch, take
from modelet.cgroups import usable_cpus
from modelet.errors import QueueFull, RequestError, RunTimeout
from modelet.lists import charge_objects
from modelet.offload import PIECE_VALUES, in_thread, leave_loop, offload, reserve
from modelet.serving.python_adapter import PythonAdapter
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.signature import Signature
from modelet.spec.adapter import Adapter
from modelet.spec.inference import Inference
from modelet.tensors import Tensor, size_of

_Result = TypeVar("_Result")
Run = Callable[[Tensors], Awaitable[Tensors]]

# So that one large picture does not keep the other requests waiting.
_MIN_THREADS = 4
# What Python gets is also in a pickle, on its way, and in the worker.
_WORKER_COPIES = 3


@dataclass(frozen=True)
class Objects:
    """What one request brings."""

    each: Sequence[object]
    query: Mapping[str, str]
    key: str | None
    """The list that they came in, by which errors point at one."""
    places: Sequence[int] | None = None
    """Where each was in that list, if some were split."""
    reader: Reader | None = None
    writer: Writer | None = None
    """In place of the adapter's built-in ones, where the request has settings of its own."""
    measure: Callable[[Any], int] | None = None
    """An object's length, where `reader` takes other objects than the adapter's own does."""


class ServedAdapter:
    def __init__(
        self,
        bound: BoundAdapter,
        signature: Signature,
        batcher: Batcher,
        settings: Inference,
        *,
        python: PythonAdapter | None,
        folder: Path,
        wanted: Adapter,
    ) -> None:
        self.spec = bound.spec
        self.wanted = wanted
        """Before this version's files filled it in."""
        self.signature = signature
        self.batcher = batcher
        self.bound = bound
        self.python = python
        self._settings = settings
        self._folder = folder
        self.thread_count = max(_MIN_THREADS, usable_cpus())
        self._threads = ThreadPoolExecutor(self.thread_count, "adapter")
        self._waiting = 0

    @property
    def example(self) -> dict[str, object] | None:
        return sample_object(self.spec)

    @property
    def may_classify(self) -> bool:
        output = self.spec.output
        return bool(self.spec.python or (output and (output.classification or output.python)))

    def with_settings(self, settings: Inference) -> "ServedAdapter":
        twin = copy.copy(self)
        twin._settings = settings
        return twin

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        """Refuses a request that there is no room for, and ends one that takes too long."""
        settings = self._settings
        if self._waiting >= settings.max_queue_size:
            raise QueueFull(
                f"The adapter is busy with {self._waiting} requests. Try again shortly. If this "
                "lasts, add replicas or raise spec.model.inference.maxQueueSize."
            )
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                yield
        except TimeoutError as error:
            raise RunTimeout(
                f"The adapter and the model did not finish within {settings.timeout_seconds:g} s "
                "(spec.model.inference.timeoutSeconds). Send less, or raise that."
            ) from error

    async def answer(
        self, objects: Objects, run: Run, finish: Callable[[Any], _Result]
    ) -> list[_Result]:
        """`finish` makes each object's answer ready to send, where the output side runs."""
        # A batch at a time, so that a long list neither fills the queue nor the memory.
        step = min(self._settings.max_batch_size, self._settings.max_queue_size)
        indices = range(len(objects.each))
        results: list[_Result] = []
        async with self.admitted():
            # What a model with state answers depends on the order.
            may_sort = self.bound.text and not self.batcher.runner.has_state
            if len(indices) > step and may_sort and type(objects.each) is list:
                return await self._answer_by_length(objects, step, run, finish)
            for start in indices[::step]:
                with scratch():
                    answers = await self._answer(
                        objects, indices[start : start + step], run, finish
                    )
                await offload(charge_objects, answers)
                results += answers
        return results

    async def map(self, step: Callable[[Any], _Result], objects: Objects) -> list[_Result]:
        """For work on each object that must come before `answer`."""
        indices = range(len(objects.each))
        return await self._in_thread(lambda at: step(objects.each[at]), objects, indices)

    async def _answer_by_length(
        self, objects: Objects, step: int, run: Run, finish: Callable[[Any], _Result]
    ) -> list[_Result]:
        """A batch's texts then need little padding. One batch runs while the next is read."""
        assert self.bound.text
        measure = objects.measure or self.bound.text.guess_length
        order = await offload(_longest_first, objects.each, measure)
        results: list[Any] = [None] * len(order)
        request, turn = current_account.get(), asyncio.Lock()
        pending: deque[tuple[list[int], asyncio.Task[list[_Result]]]] = deque()

        async def answer(part: list[int]) -> list[_Result]:
            # Two parts are under way, and `scratch` could not tell their memory apart.
            account = request if request is UNMETERED else Account(request.whole_bytes)
            current_account.set(account)
            try:
                return await self._answer(objects, part, run, finish, turn)
            finally:
                account.close()

        async def collect_oldest() -> None:
            part, task = pending.popleft()
            try:
                answers = await task
            finally:
                del task  # It holds any error, whose traceback holds this frame.
            await offload(charge_objects, answers)
            for index, result in zip(part, answers, strict=True):
                results[index] = result

        try:
            for start in range(0, len(order), step):
                part = order[start : start + step].tolist()
                pending.append((part, asyncio.create_task(answer(part))))
                if len(pending) > 1:
                    await collect_oldest()
            await collect_oldest()
        finally:
            while pending:
                pending.pop()[1].cancel()
        return results

    async def _answer(
        self,
        objects: Objects,
        indices: Sequence[int],
        run: Run,
        finish: Callable[[Any], _Result],
        turn: asyncio.Lock | None = None,
    ) -> list[_Result]:
        contexts: dict[int, Context] = {}
        inputs: dict[int, Tensors] = {}
        outputs: dict[int, Tensors] = {}
        answers: dict[int, _Result] = {}
        reader, writer = objects.reader or self.bound.reader, objects.writer or self.bound.writer
        python = self.python

        def context_of(index: int) -> Context:
            request = objects.each[index]
            if python:
                charge_objects(request, _WORKER_COPIES)
            contexts[index] = Context(request=request, query=objects.query, folder=self._folder)
            return contexts[index]

        def fit(index: int, tensors: Tensors) -> None:
            take(size_of(tensors))
            pairs = zip(self.signature.inputs, tensors, strict=True)
            inputs[index] = [entry.fit(tensor) for entry, tensor in pairs]

        async def read_in_python(index: int) -> None:
            assert python
            fit(index, await python.read(await offload(context_of, index)))

        async def predict(index: int) -> None:
            with _pointing_at(objects, index):
                outputs[index] = await run(inputs[index])

        async def write_in_python(index: int) -> None:
            assert python
            await reserve(_WORKER_COPIES * size_of(outputs[index]))
            while index not in answers:
                try:
                    answers[index] = await python.write(
                        inputs[index], outputs[index], contexts[index], finish
                    )
                except ContextLost:
                    if self.batcher.runner.has_state:
                        raise
                    await read_in_python(index)
                    outputs[index] = await run(inputs[index])

        def write(index: int) -> _Result:
            assert writer
            return finish(writer.write(inputs[index], outputs[index], contexts[index]))

        try:
            if reader:
                await self._in_thread(
                    lambda at: fit(at, reader.read(context_of(at))), objects, indices
                )
            else:
                await self._in_worker(read_in_python, objects, indices)
            async with turn or nullcontext():
                await _all([predict(index) for index in indices])
            if not writer:
                await self._in_worker(write_in_python, objects, indices)
                return list(answers.values())
        finally:
            if python:
                python.forget(contexts.values())
        return await self._in_thread(write, objects, indices)

    async def _in_worker(
        self, step: Callable[[int], Awaitable[None]], objects: Objects, indices: Sequence[int]
    ) -> None:
        self._waiting += 1
        try:
            for index in indices:
                with _pointing_at(objects, index):
                    await step(index)
        finally:
            self._waiting -= 1

    async def _in_thread(
        self, step: Callable[[int], _Result], objects: Objects, indices: Sequence[int]
    ) -> list[_Result]:
        def each() -> list[_Result]:
            results = []
            for index in indices:
                with _pointing_at(objects, index):
                    results.append(step(index))
            return results

        self._waiting += 1
        try:
            return await in_thread(self._threads, each)
        finally:
            self._waiting -= 1


def _longest_first(objects: Sequence[object], measure: Callable[[Any], int]) -> Tensor:
    """Their indices. A text that is too long then fails before the model has run."""
    if len(objects) > PIECE_VALUES:
        leave_loop()
    take(32 * len(objects))  # With each one's place in the results.
    lengths = np.fromiter(map(measure, objects), np.int64, len(objects))
    return np.argsort(-lengths, kind="stable")


async def _all(steps: Sequence[Awaitable[None]]) -> None:
    """They join the queue in one turn of the loop, and so share a batch."""
    if len(steps) == 1:
        return await steps[0]
    tasks = list(map(asyncio.ensure_future, steps))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@contextmanager
def _pointing_at(objects: Objects, index: int) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        if objects.key:
            place = objects.places[index] if objects.places else index
            error.args = (f"{objects.key}[{place}]: {error}",)
        raise


def sample_object(spec: Adapter) -> dict[str, object] | None:
    """An example. None where only the user's code, or the model's shapes, could tell."""
    if spec.input and spec.input.text:
        return {"text": "This was easy to set up."}
    if spec.input and spec.input.image:
        return {"image": {"b64": _picture()}}
    return None


@cache
def _picture() -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (4, 4), "skyblue").save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
