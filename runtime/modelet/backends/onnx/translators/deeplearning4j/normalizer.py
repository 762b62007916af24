"""Reads normalizer.bin, which Deeplearning4j stores with a model but leaves its user to apply."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from modelet.backends.onnx.translators.deeplearning4j.archive import Archive
from modelet.backends.onnx.translators.deeplearning4j.arrays import Stream
from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value
from modelet.backends.onnx.translators.deeplearning4j.part import Part, Refusal
from modelet.backends.onnx.translators.deeplearning4j.topology import Topology
from modelet.errors import quoted
from modelet.tensors import Tensor

_KINDS = ("STANDARDIZE", "MIN_MAX", "MULTI_STANDARDIZE", "MULTI_MIN_MAX", "IMAGE_MIN_MAX")
_JAVA_SERIALISATION = b"\xac\xed"
# Deeplearning4j raises a smaller deviation or range to this as it loads.
_LEAST_SPREAD = 1e-5
_IGNORE = "Set normalizer to Ignore if callers send values that are normalized already."


@dataclass(frozen=True)
class Scaling:
    """Gives (x - offset) / spread * width + floor. A vector lies along the second axis."""

    offset: Tensor
    spread: Tensor
    width: float = 1.0
    floor: float = 0.0

    def apply(self, network: Network, name: str, x: Value, *, is_reverted: bool) -> Value:
        shape = (-1, *[1] * (x.rank - 2))
        if self.offset.ndim:
            part = Part({}, "network", "normalizer.bin", f"for {quoted(name)}")
            network.require_size(part, x.shape[0], self.offset.size)
        offset, spread = (network.weight(v.reshape(shape)) for v in (self.offset, self.spread))
        steps: list[tuple[str, str, str | float]] = [("Sub", "Add", offset), ("Div", "Mul", spread)]
        if (self.width, self.floor) != (1, 0):
            steps += [("Mul", "Div", self.width), ("Add", "Sub", self.floor)]
        result = x.name
        for forward, backward, operand in reversed(steps) if is_reverted else steps:
            result = network.node(backward if is_reverted else forward, result, operand)
        return replace(x, name=result, columns=None)


@dataclass(frozen=True)
class Normalizer:
    features: dict[str, Scaling] = field(default_factory=dict)
    labels: dict[str, Scaling] = field(default_factory=dict)

    def transform(self, network: Network, name: str, x: Value) -> Value:
        if name not in self.features:
            return x
        return self.features[name].apply(network, name, x, is_reverted=False)

    def revert(self, network: Network, name: str, x: Value) -> Value:
        """A network that learned normalized labels answers in those, which no caller wants."""
        if name not in self.labels:
            return x
        network.graph.note(
            f"The normalizer was fitted to the labels too, so {quoted(name)} is in their units, "
            f"as after revertLabels. The network's own answer is {quoted(f'{name}/normalized')}."
        )
        return self.labels[name].apply(network, name, x, is_reverted=True)


def read_normalizer(archive: Archive, topology: Topology, choice: str | None) -> Normalizer:
    content = archive.normalizer
    if choice == "Ignore" or (not choice and content is None and not archive.has_preprocessor):
        return Normalizer()
    if archive.has_preprocessor or (content and content.startswith(_JAVA_SERIALISATION)):
        name = "preprocessor.bin" if archive.has_preprocessor else "normalizer.bin"
        raise Refusal(
            f"{name} is Java serialisation, which can run code and is never read. Save the model "
            f"again, and add its normalizer with ModelSerializer.addNormalizerToModel. {_IGNORE}"
        )
    if content is None:
        raise Refusal(
            "normalizer is Apply, but the zip has no normalizer.bin. Add it with "
            f"ModelSerializer.addNormalizerToModel. {_IGNORE}"
        )
    if not choice:
        raise Refusal(
            "the zip has normalizer.bin, which Deeplearning4j leaves to your own code. Set "
            "normalizer to Apply if that code called transform on what callers sent, or to Ignore "
            "if it did not."
        )
    stream = Stream("normalizer.bin", content)
    if stream.text() != "NORMALIZER" or stream.integer() != 1:
        raise stream.damaged("does not start as a normalizer does")
    with np.errstate(all="ignore"):
        normalizer = _read(stream, topology)
    stream.check_ended()
    return normalizer


def _read(stream: Stream, topology: Topology) -> Normalizer:
    if (kind := stream.text()) not in _KINDS:
        raise Refusal(
            f"normalizer.bin has the type {quoted(kind)}, and Modelet implements "
            f"{', '.join(_KINDS)}. {_IGNORE}"
        )
    fits_labels = kind != "IMAGE_MIN_MAX" and bool(stream.integer("u1"))
    inputs, outputs = stream.numbers(">i4", 2).tolist() if kind.startswith("MULTI") else (1, 1)
    labelled = topology.outputs if fits_labels else []
    if inputs != len(topology.inputs) or (fits_labels and outputs != len(labelled)):
        raise Refusal(
            "normalizer.bin is for another number of inputs or outputs than the model has. Add "
            f"the model's own with ModelSerializer.addNormalizerToModel. {_IGNORE}"
        )
    taken = {*topology.inputs, *topology.vertices}
    if clash := [name for name in labelled if f"{name}/normalized" in taken]:
        raise Refusal(f"Modelet needs the name {quoted(f'{clash[0]}/normalized')}. Rename it.")
    read = partial(_standard, stream)
    if kind.endswith("MIN_MAX"):
        floor, ceiling = stream.numbers(">f8", 2).tolist()
        read = partial(
            _image if kind == "IMAGE_MIN_MAX" else _range, stream, ceiling - floor, floor
        )
    return Normalizer({name: read() for name in topology.inputs}, {n: read() for n in labelled})


def _pair(stream: Stream) -> tuple[Tensor, Tensor]:
    first, second = stream.vector(), stream.vector()
    if not first.size or first.size != second.size:
        raise stream.damaged("has statistics of different sizes")
    return first, second


def _standard(stream: Stream) -> Scaling:
    mean, deviation = _pair(stream)
    return Scaling(mean, np.maximum(deviation, _LEAST_SPREAD))


def _range(stream: Stream, width: float, floor: float) -> Scaling:
    least, most = _pair(stream)
    return Scaling(least, np.maximum(most - least, _LEAST_SPREAD), width, floor)


def _image(stream: Stream, width: float, floor: float) -> Scaling:
    return Scaling(np.zeros(()), stream.numbers(">f8", 1).reshape(()), width, floor)
