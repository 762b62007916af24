"""A model in a worker process, as loading and serving use it."""

import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from modelet.errors import InferenceFailed, WorkerCrashed, WorkerLost
from modelet.model import Apart, Cut, CutInfo, Hardware, ModelInfo, Split
from modelet.shared_memory import SHARED_MEMORY
from modelet.tensors import Tensor
from modelet.workers.environment import Environment
from modelet.workers.loans import LENT_BYTES, Loan
from modelet.workers.pool import WORKERS
from modelet.workers.process import BULKY_BYTES, WorkerProcess
from modelet.workers.remote import Remote
from modelet.workers.stand_ins import StandIns

logger = logging.getLogger(__name__)

# What a string costs to copy, as bytes of numbers.
_STRING_WEIGHT = 256
_HOST = "modelet.workers.host:HostedModel"


class WorkerModel:
    """Before `load` it is a `Backend`. Its methods block, but for `run`."""

    def __init__(
        self, backend: str, title: str, environment: Environment, *, runs_code: bool = False
    ) -> None:
        copies = itertools.count()
        # A model that runs code of its own could read or spoil any other in its process.
        self._open: Callable[[], Remote] = lambda: WORKERS.open(
            f"{backend} {runs_code} {next(copies)}", title, environment
        )
        self.remotes = [self._open()]
        """One for each process that holds a copy. Workers are dealt out to them in turn."""
        self.cuts: Mapping[Cut, CutInfo] = {}
        self.can_reset = self.has_state = False
        self._backend = backend
        self._borrows = False
        self._stand_ins: StandIns | None = None
        self._state_is_in: WorkerProcess | None = None
        self._state_losses = 0

    @property
    def remote(self) -> Remote:
        return self.remotes[0]

    @property
    def state_losses(self) -> int:
        return self._state_losses + bool(self._state_is_in and not self._state_is_in.is_alive)

    def open(self, locate: Callable[[], Path], *arguments: object) -> ModelInfo:
        """`arguments` go to the backend, after the path."""
        self._create: Callable[[Remote], None] = lambda remote: remote.create(
            _HOST, locate, self._backend, *arguments
        )
        self._create(self.remote)
        info: ModelInfo = self.remote.call_blocking("describe")
        self._borrows = info.only_reads_inputs
        if info.holds_gil:
            self._stand_ins = StandIns(self.remotes, self._open)
        return info

    def check(self, cut: Cut) -> frozenset[str]:
        defaulted: frozenset[str] = self.remote.call_blocking("check", cut)
        return defaulted

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> None:
        self.cuts, self.can_reset = self.remote.call_blocking("load", cuts, hardware, builds=True)
        self.has_state = any(each.has_state for each in self.cuts.values())
        if self._borrows:
            SHARED_MEMORY.add_reader(self.remote)
        self.remote.supervisor.allow_calls(2 * hardware.workers)
        cores = hardware.workers * hardware.threads_per_worker
        self.remote.shares_core = hardware.device == "cpu" and cores == 1

    def load_copies(self, count: int, hardware: Hardware) -> None:
        """After `load`, until that many processes hold it."""

        def build(remote: Remote) -> None:
            self._create(remote)
            remote.call_blocking("load", list(self.cuts), hardware, builds=True)

        self.remotes += (self._open() for _ in range(1, count))
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(build, self.remotes[1:]))

    def limit_time(self, seconds: float) -> None:
        for remote in self.remotes:
            remote.time_limit = seconds

    def reset(self) -> None:
        self.remote.call_blocking("reset")
        self._state_is_in, self._state_losses = None, 0

    def close(self) -> None:
        for remote in self.remotes:
            remote.close()

    async def run(
        self, cut: Cut, tensors: Sequence[Tensor], worker: int, split: Split | Apart | None = None
    ) -> list[Tensor]:
        """Raises WorkerLost only where the run may go again."""
        uses_state = self.has_state and (cut not in self.cuts or self.cuts[cut].has_state)
        process = None
        if uses_state:
            process = await self.remote.ready()
            if self._state_is_in not in (None, process):
                raise InferenceFailed(f"{self._lose_state()} This request did not run.")
            self._state_is_in = process
        lent: dict[Loan, Tensor] = {}
        sent = [*tensors]
        weight = sum(t.size * _STRING_WEIGHT if t.dtype.hasobject else t.nbytes for t in tensors)
        copy, others = worker % len(self.remotes), self._stand_ins
        instance = others.instance(copy) if others else nullcontext(self.remotes[copy])
        try:
            async with instance as remote:
                if weight >= LENT_BYTES and self._borrows:
                    process = process or await remote.ready()
                    lent = process.lender.lend(tensors, copied_bytes=BULKY_BYTES)
                    for loan in reversed(lent):
                        weight -= sent.pop(loan.position).nbytes
                outputs: list[Tensor] = await remote.call(
                    *("run", cut, worker, split, tuple(lent), sent),
                    only_in=process,  # Its replacement would silently answer from other state.
                    is_bulky=weight > BULKY_BYTES,
                    lingers=True,
                )
        except WorkerLost as loss:
            if not uses_state or loss.ran_for is None:
                raise
            message = f"The worker process {loss} while it ran this request. {self._lose_state()}"
            raise WorkerCrashed(message, restart_seconds=loss.restart_seconds) from None
        return outputs

    def _lose_state(self) -> str:
        """Said once, to the next caller, whose answer would otherwise be wrong without a word."""
        self._state_is_in, self._state_losses = None, self._state_losses + 1
        message = (
            f"{self.remote.title} lost its state when its worker process ended, and starts again "
            "from the state in its files."
        )
        logger.warning("%s", message)
        return message


class CutRunner:
    """The `Runner` of a cut as the backend has it."""

    def __init__(self, model: WorkerModel, cut: Cut, info: CutInfo | None = None) -> None:
        info = info or model.cuts[cut]
        self.inputs, self.outputs, self.has_state = info.inputs, info.outputs, info.has_state
        self.row_dependence, self.value_sized = info.row_dependence, info.value_sized
        self.run = partial(model.run, cut)
