"""Refuses the inputs whose NaN would arrive where the model gets it wrong.

Whether one arrives is seen by running the part of the graph that comes before, so any imputer or
choice of columns counts as it does in the model. Only a request that has a NaN pays for that.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.missing_values import Hazard, encodes_as_nan, hazards
from modelet.backends.onnx.sessions import ONE_THREAD, start_sessions
from modelet.errors import listed
from modelet.model import Cut
from modelet.tensors import Tensor


class NanGuard:
    def __init__(self, graph: Graph, cut: Cut, found: Sequence[Hazard], path: Path) -> None:
        self._hazards = found
        self._tensors = tuple(dict.fromkeys(each.tensor for each in found))
        before = Cut(cut.inputs, self._tensors, cut.optional)
        needed, part = graph.needed(before), graph.extract(before)
        self._watched = needed.intersection((*cut.inputs, *cut.optional))
        encoded = (node.output[0] for node in part.graph.node if encodes_as_nan(node))
        self._encoded = sorted(self._watched & graph.needed(Cut(cut.inputs, tuple(encoded))))
        (self._session,) = start_sessions(part.SerializeToString(), path=path, hardware=ONE_THREAD)

    def why_refused(
        self, feeds: Mapping[str, Tensor], options: onnxruntime.RunOptions
    ) -> str | None:
        """Why these inputs must be refused. Raises what onnxruntime does."""
        with_nan = [name for name in feeds if name in self._watched and _has_nan(feeds[name])]
        if not (with_nan or self._encoded) or not self._reached(feeds, options):
            return None

        places = {name: np.flatnonzero(np.isnan(feeds[name])) for name in with_nan}
        count = sum(map(len, places.values()))

        def keeping(first: int) -> Hazard | None:
            filled = {name: feeds[name].copy() for name in places}
            for name, nans in places.items():
                filled[name].flat[nans[max(first, 0) :]] = 1
                first -= len(nans)
            return self._reached({**feeds, **filled}, options)

        # Other NaNs may be harmless, so look for the first that is not.
        kept = bisect_left(range(count), True, key=lambda first: bool(keeping(first)))
        hazard = keeping(kept)
        assert hazard
        for name, nans in places.items():
            if 0 < kept <= len(nans):
                # Not the row, which here is that of a batch or of a part of the request.
                shape = feeds[name].shape
                where = f" at index {nans[kept - 1] % shape[-1]} of a row" if shape[1:] else ""
                return _refusal(f"Input {name!r} has NaN{where}", hazard)
            kept -= len(nans)
        sources = listed(self._encoded or with_nan)
        return _refusal(f"The model makes NaN of a value of {sources}", hazard)

    def _reached(
        self, feeds: Mapping[str, Tensor], options: onnxruntime.RunOptions
    ) -> Hazard | None:
        results = self._session.run(self._tensors, feeds, options)
        tensors = dict(zip(self._tensors, results, strict=True))
        for hazard in self._hazards:
            tensor = tensors[hazard.tensor]
            if _has_nan(tensor if hazard.columns is None else tensor[..., hazard.columns]):
                return hazard
        return None


def guard_for(graph: Graph, cut: Cut, path: Path) -> NanGuard | None:
    """None if the cut has no hazard. `path` is the file that the model was made from."""
    found = list(dict.fromkeys(hazards(graph, cut)))
    return NanGuard(graph, cut, found, path) if found else None


def _has_nan(value: object) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return bool(np.count_nonzero(np.isnan(value)))  # Quicker than `any` on a few rows.
    return False


def _refusal(cause: str, hazard: Hazard) -> str:
    return (
        f"{cause}, which would reach {hazard.reader}. The answer could differ from the trained "
        "model's. Send another value, or train and export the model with an imputer before that "
        "step."
    )
