"""The ONNX implementation of `Backend`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modelet.backends.onnx.classifiers import recognise, unzip_maps
from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.nan_guard import guard_for
from modelet.backends.onnx.reading import read_model
from modelet.backends.onnx.runner import OnnxRunner, is_servable, read_default
from modelet.backends.onnx.sessions import start_sessions
from modelet.backends.onnx.side_files import private_copy, side_files
from modelet.backends.onnx.threads import uses_threads
from modelet.model import Cut, Hardware, Runner
from modelet.tensors import Tensor, TensorSpec

# Beyond these, inputs with a default are taken for weights that the exporter listed.
_MAX_OFFERED = 8
_MAX_OFFERED_ELEMENTS = 1024


class OnnxBackend:
    stored_signatures = None

    def __init__(self, path: Path, *, allow_tf32: bool) -> None:
        self._path = path
        self._allow_tf32 = allow_tf32
        self._graph = Graph(read_model(path))
        unzipped = unzip_maps(self._graph)
        self._differs_from_file = bool(unzipped)
        self.whole = self._graph.whole
        self.defaulted = tuple(self._graph.defaulted)
        self.classifier = recognise(self._graph, unzipped)
        self.uses_threads = uses_threads(self._graph.model)
        self.side_files = side_files(self._graph.model, path)

    def check(self, cut: Cut) -> None:
        self._graph.check(cut)

    def can_be_optional(self, name: str) -> bool:
        graph = self._graph
        return (
            graph.model.ir_version >= 4  # Before that, each weight had to be listed as an input.
            and name in graph.defaulted
            and name in graph.weights
            and is_servable(graph.weights[name])
        )

    def worth_offering(self, cut: Cut) -> tuple[str, ...]:
        if not 0 < len(self.defaulted) <= _MAX_OFFERED:
            return ()
        read = self._graph.needed(cut).difference(cut.inputs)
        return tuple(
            name
            for name in filter(self.can_be_optional, self.defaulted)
            if name in read and math.prod(self._graph.weights[name].dims) <= _MAX_OFFERED_ELEMENTS
        )

    def stored_default(self, name: str) -> tuple[TensorSpec, Tensor]:
        return read_default(self._graph.defaulted[name], self._graph.weights[name])

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> dict[Cut, Runner]:
        with private_copy(self._path, self.side_files) as path:
            return self._load(path, cuts, hardware)

    def _load(self, path: Path, cuts: Sequence[Cut], hardware: Hardware) -> dict[Cut, Runner]:
        """Cuts that feed the same nodes share a session, and so one copy of the weights."""
        groups: dict[frozenset[str], list[Cut]] = defaultdict(list)
        for cut in dict.fromkeys(cuts):
            groups[frozenset(cut.inputs)].append(cut)
        runners: dict[Cut, Runner] = {}
        for group in groups.values():
            outputs = dict.fromkeys(name for cut in group for name in cut.outputs)
            optional = dict.fromkeys(name for cut in group for name in cut.optional)
            union = Cut(group[0].inputs, tuple(outputs), tuple(optional))
            as_stored = self._is_the_file(union)
            model = self._graph.model if as_stored else self._graph.extract(union)
            sessions = start_sessions(
                path if as_stored else model.SerializeToString(),
                path=path,
                hardware=hardware,
                allow_tf32=self._allow_tf32,
            )
            graph = self._graph if as_stored else Graph(model)
            for cut in group:
                guard = guard_for(graph, replace(union, outputs=cut.outputs), path)
                runners[cut] = OnnxRunner(cut, graph, sessions, guard)
        return runners

    def _is_the_file(self, cut: Cut) -> bool:
        """Loading by path spares a copy of the weights."""
        return (
            not self._differs_from_file
            and set(cut.inputs) == set(self.whole.inputs)
            and set(cut.outputs) == set(self.whole.outputs)
        )
