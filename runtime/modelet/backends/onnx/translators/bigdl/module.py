"""One of a model's layers or containers, as it is stored: its attributes and its parameters."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from modelet.errors import ModelLoadFailed, quoted
from modelet.tensors import Tensor

ADVICE = "Rebuild the model without it, or serve it as a Python model."
_MOST_AXES = 8
# BigDL 2 moved every class. A kind is the class's name, with "keras." or "models." before it.
_PACKAGES = {
    "": r"bigdl\.(dllib\.)?nn|(bigdl\.dllib|zoo\.pipeline\.api)\.keras\.layers\.internal",
    "keras.": r"bigdl\.(dllib\.)?nn\.(keras|internal)"
    r"|(bigdl\.dllib|zoo\.pipeline\.api)\.keras(\.layers|\.models)?",
    "models.": r"zoo\.models\.\w+",
}
# Attributes that matter only to training or to loading.
_IDLE = re.compile(
    r"module_(tags|numerics)|global_storage|group_type|is_(cell|keras)_module|\wRegularizer"
    r"|init(Grad)?(Weight|Bias)|propagateBack|momentum|save(Mean|Std)|shouldScaleGradByFreq"
    r"|stopGradientLayers"
)

# Where a parameter's values are: the number of its storage, and its offset there.
Place = tuple[int, int]


class Module:
    def __init__(
        self,
        stored: Any,
        storage: Callable[[int], Tensor | None],
        used: set[Place] | None = None,
    ) -> None:
        self._stored, self._storage = stored, storage
        self._used = set() if used is None else used
        self._read = set[str]()
        package, _, self.class_name = str(stored.class_name).rpartition(".")
        self.kind = str(stored.class_name)
        for prefix, pattern in _PACKAGES.items():
            if re.fullmatch(rf"com\.intel\.analytics\.({pattern})", package):
                self.kind = prefix + self.class_name
        self.is_from_bigdl_2 = ".dllib." in package
        self.given_name: str = stored.name
        self.name: str = stored.name or self.class_name + stored.name_suffix
        self.predecessors: Sequence[str] = stored.predecessors

    @cached_property
    def children(self) -> list["Module"]:
        return [Module(each, self._storage, self._used) for each in self._stored.children]

    def only_child(self) -> "Module":
        if len(self.children) != 1:
            raise self.damaged(f"holds {len(self.children)} layers in place of one")
        return self.children[0]

    @property
    def float_type(self) -> type[np.floating[Any]]:
        is_double = self.has("module_numerics") and self.texts("module_numerics")[:1] == ["Double"]
        return np.float64 if is_double else np.float32

    @property
    def input_shapes(self) -> list[Sequence[int]]:
        """With the rows. Only Keras-style layers state them."""
        shape = self._stored.input_shape
        return [each.sizes for each in shape.parts or [shape] if each.sizes]

    def has(self, key: str) -> bool:
        attributes = self._stored.attributes
        return key in attributes and attributes[key].WhichOneof("value") is not None

    def is_array(self, key: str) -> bool:
        return self.has(key) and self._stored.attributes[key].HasField("array")

    def integer(self, key: str, default: int | None = None, *, least: int = -(2**31)) -> int:
        value = int(self._value(key, "integer", default))
        if value < least:
            raise self.refusal(key, value)
        return value

    def size(self, key: str, default: int | None = None) -> int:
        return self.integer(key, default, least=1)

    def number(self, key: str, default: float | None = None) -> float:
        return float(self._value(key, "number", default))

    def flag(self, key: str, default: bool | None = None) -> bool:
        return bool(self._value(key, "flag", default))

    def integers(self, key: str) -> list[int]:
        values = list(self._value(key, "array").integers)
        if len(values) > _MOST_AXES:
            raise self.damaged(f"has {len(values)} values in {key}")
        return values

    def texts(self, key: str) -> list[str]:
        return list(self._value(key, "array").texts)

    def module(self, key: str) -> "Module":
        return Module(self._value(key, "module"), self._storage, self._used)

    def is_channels_last(self, key: str = "format") -> bool:
        value = self._value(key, "data_format", 0)
        if value not in (0, 1):
            raise self.refusal(key, value)
        return bool(value)

    def edges(self, node: str) -> dict[str, int]:
        """For each predecessor of a graph's node, which of its results it takes, or -1 for all."""
        edges = self._value(f"{node}_edges", "section").attributes
        return {name: each.integer for name, each in edges.items()}

    def require(self, key: str, value: bool | int | float) -> None:
        """Refuses any other value."""
        kind = {bool: "flag", int: "integer", float: "number"}[type(value)]
        if (found := self._value(key, kind, value)) != value:
            raise self.refusal(key, found)

    def ignore(self, *keys: str) -> None:
        self._read.update(keys)

    def ignore_all(self) -> None:
        self._read.update(self._stored.attributes)

    def _value(self, key: str, kind: str, default: object = None) -> Any:
        self._read.add(key)
        if not self.has(key) and default is not None:
            return default
        if not self.has(key) or self._stored.attributes[key].WhichOneof("value") != kind:
            raise self.damaged(f"has no valid attribute {quoted(key)}")
        return getattr(self._stored.attributes[key], kind)

    def tensor(self, key: str, *shape: int) -> Tensor:
        """The attribute is a tensor, or a section that has one as its `weight`."""
        if self.has(key) and self._stored.attributes[key].HasField("section"):
            return self._view(self._value(key, "section").attributes["weight"].tensor, shape)
        return self._view(self._value(key, "tensor"), shape)

    def weight_and_bias(self, shape: Sequence[int], biases: int) -> tuple[Tensor, Tensor | None]:
        weight, *bias = self.parameters(shape, *([[biases]] if biases else []))
        return weight, bias[0] if bias else None

    def parameters(self, *shapes: Sequence[int]) -> list[Tensor]:
        stored = self._parameters()
        if len(stored) != len(shapes):
            raise self.damaged(f"has {len(stored)} parameters in place of {len(shapes)}")
        self._used.update((each.storage.id, each.offset) for each in stored)
        return list(map(self._view, stored, shapes))

    def parameter_shapes(self) -> list[list[int]]:
        return [list(each.sizes) for each in self._parameters()]

    def _parameters(self) -> list[Any]:
        every = self._stored.parameters or (self._stored.weight, self._stored.bias)
        return [each for each in every if each.sizes]

    def _view(self, tensor: Any, shape: Sequence[int]) -> Tensor:
        sizes, strides, start = list(tensor.sizes), list(tensor.strides), tensor.offset - 1
        # A convolution that has run may have gained or lost an axis for its one group.
        if [n for n in sizes if n != 1] != [n for n in shape if n != 1]:
            raise self.damaged(f"has a parameter of shape {sizes[:9]} in place of {list(shape)}")
        values = None if tensor.quantized else self._storage(tensor.storage.id)
        if values is None:
            raise ModelLoadFailed(
                f"The weights of {self} are not among those stored. The model's file is damaged, "
                "or the weight file beside it is another model's."
            )
        if (
            not len(strides) == len(sizes) <= _MOST_AXES
            or min([start, *strides, *(n - 1 for n in sizes)]) < 0
            or math.prod(sizes) > len(values)
            or start + sum((n - 1) * s for n, s in zip(sizes, strides, strict=True)) >= len(values)
        ):
            raise self.damaged("has a parameter that lies outside the stored weights")
        steps = [stride * values.itemsize for stride in strides]
        view = np.lib.stride_tricks.as_strided(values[start:], sizes, steps, writeable=False)
        return view.reshape(shape)

    def check_attributes(self) -> None:
        for key in sorted(self._stored.attributes):
            if key not in self._read and not _IDLE.fullmatch(key):
                raise self.unsupported(f"has the attribute {quoted(key)}")

    def check_parameters(self) -> None:
        """A container lists those of all its layers."""
        if any((each.storage.id, each.offset) not in self._used for each in self._parameters()):
            raise self.unsupported("has a parameter of unknown use")

    def unknown(self) -> ModelLoadFailed:
        return ModelLoadFailed(
            f"The layer {quoted(self.name)} is a {self._stored.class_name[:200]!r}, which Modelet "
            f"does not implement. {ADVICE}"
        )

    def refusal(self, key: str, value: object) -> ModelLoadFailed:
        return self.unsupported(f"has {key} = {value}")

    def unsupported(self, what: str) -> ModelLoadFailed:
        return ModelLoadFailed(
            f"In this model, {self} {what}, which Modelet does not implement. {ADVICE}"
        )

    def damaged(self, what: str) -> ModelLoadFailed:
        return ModelLoadFailed(f"The model's file is damaged: {self} {what}. Save it again.")

    def __str__(self) -> str:
        return f"the {self.class_name[:60]} {quoted(self.name)}"
