"""The ONNX implementation of `Backend`."""

import logging
import math
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message
from onnxruntime import InferenceSession, NodeArg

from modelet.backends.onnx.classifiers import recognise, unzip_maps
from modelet.backends.onnx.devices import left_to_cpu
from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.input_limits import InputLimits, require_fit_for_gpu
from modelet.backends.onnx.kernels.fusion import fuse
from modelet.backends.onnx.kernels.library import may_use_kernels
from modelet.backends.onnx.nan_guard import guard_for
from modelet.backends.onnx.runner import OnnxRunner, is_servable
from modelet.backends.onnx.sessions import ONE_THREAD, start_sessions
from modelet.backends.onnx.translators.graph_writer import PRODUCER
from modelet.errors import ModelLoadFailed, listed
from modelet.model import Cut, Hardware, Interrupt, ModelInfo
from modelet.paths import NOT_UTF8, leaves_folder, scratch_prefix
from modelet.tensors import Tensor

logger = logging.getLogger(__name__)

# Beyond these, inputs with a default are taken for weights that the exporter listed.
_MAX_OFFERED = 8
_MAX_OFFERED_ELEMENTS = 1024
# The operators that take most of a large model's time, and whose kernels use the thread pool.
_THREADED = re.compile("MatMul|Gemm|Conv|Einsum|Attention|TreeEnsemble|LSTM|GRU|RNN")
# Their steps follow one another, and each is usually too small to share out.
_STEPWISE = {"Loop", "Scan"}


class OnnxBackend:
    def __init__(self, path: Path, *, may_change: bool = True) -> None:
        self._path, self._may_change = path, may_change
        self._graph = Graph(_read_model(path))
        self._unzipped = unzip_maps(self._graph)
        self._side_files = side_files(self._graph.model, path)

    def describe(self) -> ModelInfo:
        graph = self._graph
        # Before IR version 4, each weight had to be listed as an input.
        stored = graph.defaulted if graph.model.ir_version >= 4 else ()
        optional = [n for n in stored if n in graph.weights and is_servable(graph.weights[n])]
        small = (n for n in optional if math.prod(graph.weights[n].dims) <= _MAX_OFFERED_ELEMENTS)
        written = graph.model.graph.doc_string if graph.model.producer_name == PRODUCER else ""
        inputs = graph.model.graph.input
        return ModelInfo(
            whole=graph.whole,
            uses_threads=_uses_threads(graph.model),
            classifier=recognise(graph, self._unzipped),
            notes=written.splitlines(),
            examples=InputLimits(inputs).examples(inputs),
            side_files=self._side_files,
            only_reads_inputs=True,
            defaulted=frozenset(graph.defaulted),
            optional=frozenset(optional),
            settings=tuple(small) if len(graph.defaulted) <= _MAX_OFFERED else (),
        )

    def check(self, cut: Cut) -> frozenset[str]:
        return frozenset(self._graph.check(cut).intersection(self._graph.defaulted))

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> "OnnxModel":
        with private_copy(self._path, self._side_files if self._may_change else ()) as path:
            return OnnxModel(self._load(path, cuts, hardware))

    def _load(self, path: Path, cuts: Sequence[Cut], hardware: Hardware) -> dict[Cut, OnnxRunner]:
        """Cuts that feed the same nodes share a session, and so one copy of the weights."""
        groups: dict[frozenset[str], list[Cut]] = defaultdict(list)
        for cut in dict.fromkeys(cuts):
            groups[frozenset(cut.inputs)].append(cut)
        runners: dict[Cut, OnnxRunner] = {}
        firsts = []
        for group in groups.values():
            outputs = dict.fromkeys(name for cut in group for name in cut.outputs)
            optional = dict.fromkeys(name for cut in group for name in cut.optional)
            union = Cut(group[0].inputs, tuple(outputs), tuple(optional))
            as_stored = self._is_the_file(union)
            graph = self._graph if as_stored else Graph(self._graph.extract(union))
            if hardware.device != "cpu":
                require_fit_for_gpu(graph.model.graph)
            if with_kernels := self._start_with_kernels(graph, path, hardware):
                sessions, results = with_kernels
            else:
                source = path if as_stored else graph.model.SerializeToString()
                sessions = start_sessions(source, path=path, hardware=hardware)
                results = sessions[0].get_outputs()
            firsts.append(sessions[0])
            for cut in group:
                guard = guard_for(graph, union._replace(outputs=cut.outputs), path)
                runners[cut] = OnnxRunner(cut, graph, sessions, results, guard)
        if hardware.device != "cpu":
            cpu_operators = left_to_cpu(firsts)
            for runner in runners.values():
                runner.info = replace(runner.info, cpu_operators=cpu_operators)
        return runners

    def _start_with_kernels(
        self, graph: Graph, path: Path, hardware: Hardware
    ) -> tuple[list[InferenceSession], list[NodeArg]] | None:
        """The sessions, and their outputs as the standard graph's session would describe them."""
        if hardware.device != "cpu" or not may_use_kernels():
            return None
        threads, has_side_files = hardware.threads_per_worker, bool(self._side_files)
        if not (fused := fuse(graph, threads=threads, has_side_files=has_side_files)):
            return None
        try:
            (outline,) = start_sessions(fused.outline, path=path, hardware=ONE_THREAD)
            sessions = start_sessions(fused, path=path, hardware=hardware)
        except ModelLoadFailed as error:
            logger.warning("Trying onnxruntime's kernels, as Modelet's failed: %s", error.__cause__)
            return None
        logger.info("The transformer's layers run on Modelet's AVX-512 kernels.")
        return sessions, outline.get_outputs()

    def _is_the_file(self, cut: Cut) -> bool:
        """Loading by path spares a copy of the weights."""
        return (
            not self._unzipped
            and set(cut.inputs) == set(self._graph.whole.inputs)
            and set(cut.outputs) == set(self._graph.whole.outputs)
            # A translator leaves nodes for cuts alone, and onnxruntime would run those too.
            and not (self._graph.model.producer_name == PRODUCER and self._graph.has_spare_nodes())
        )


class OnnxModel:
    can_reset = True

    def __init__(self, runners: dict[Cut, OnnxRunner]) -> None:
        self.cuts = {cut: runner.info for cut, runner in runners.items()}
        self._runners = runners

    def run(
        self, cut: Cut, tensors: Sequence[Tensor], worker: int, interrupt: Interrupt | None = None
    ) -> list[Tensor]:
        return self._runners[cut].run(tensors, worker, interrupt)

    def reset(self) -> None:
        """A run leaves nothing behind."""


def _uses_threads(model: onnx.ModelProto) -> bool:
    """Whether onnxruntime would spread one run over several threads."""
    bodies = (model.graph.node, *(function.node for function in model.functions))
    operators = {node.op_type for body in bodies for node in body}
    # A branch may hold anything, and usually holds the whole model.
    return operators.isdisjoint(_STEPWISE) and (
        "If" in operators or any(map(_THREADED.search, operators))
    )


def _read_model(path: Path) -> onnx.ModelProto:
    """The graph, without the weights that live in side files."""
    if NOT_UTF8.search(str(path)):
        raise ModelLoadFailed(
            f"{str(path)!r} is not UTF-8, so onnxruntime cannot open it. Rename the file or folder."
        )
    content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise ModelLoadFailed(
            f"{path.name} ({len(content)} bytes) is not an ONNX model. It may be damaged or cut "
            "short: export or copy it again."
        )
    return model


def side_files(model: onnx.ModelProto, path: Path) -> list[str]:
    """The files of weights beside the model, once each is known to be in its folder."""
    entries = (entry for tensor in _tensors(model) for entry in tensor.external_data)
    names = sorted({entry.value for entry in entries if entry.key == "location"})
    if outside := list(filter(leaves_folder, names)):
        raise ModelLoadFailed(
            f"{path.name} keeps weights in {listed(outside)}, outside its folder. Export it again "
            "with them beside it."
        )
    if missing := [name for name in names if not (path.parent / name).is_file()]:
        raise ModelLoadFailed(
            f"{path.name} keeps its weights in {listed(missing)}, which must be beside it. "
            "Put them in one folder, and point the URI at that folder."
        )
    return names


@contextmanager
def private_copy(path: Path, names: Sequence[str]) -> Iterator[Path]:
    """Where to load the model from.

    onnxruntime maps side files into memory, so overwriting one would change a running model's
    answers, or crash it. A mapping outlives the copy's name.
    """
    if not names:
        yield path
        return
    with TemporaryDirectory(prefix=scratch_prefix(os.getpid())) as folder:
        try:
            for name in (path.name, *names):
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path.parent / name, Path(folder, name))
        except OSError as error:
            raise ModelLoadFailed(
                f"Cannot copy the weights of {path.name} to {Path(folder).parent}: "
                f"{error.strerror}. Make room there, or set TMPDIR."
            ) from error
        yield Path(folder, path.name)


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Wherever they are: initializers, attributes, the bodies of loops, and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if isinstance(value, Message) else value:
                    yield from _tensors(part)
