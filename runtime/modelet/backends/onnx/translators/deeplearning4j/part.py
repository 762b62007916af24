"""The objects of configuration.json: layers, vertices, preprocessors and activations."""

import json
import math
from collections.abc import Collection
from typing import Any, Literal

from modelet.errors import quoted

Role = Literal["layer", "vertex", "preprocessor", "activation", "distribution", "network"]

LARGEST = 2**31 - 1
DAMAGED = "Save the model again with ModelSerializer.writeModel, and copy the whole file."
_UNSUPPORTED = "Modelet's migration guide lists what it translates."

_OWN_PACKAGES = (
    "org.deeplearning4j.nn.conf.",
    "org.deeplearning4j.nn.modelimport.keras.preprocessors.",
    "org.deeplearning4j.preprocessors.",
    "org.nd4j.linalg.activations.impl.",
)
_FOR_TRAINING = """adamMeanDecay adamVarDecay biasInit biasL1 biasL2 biasLearningRate biasUpdater
    constraints customLossFunction decay dist distRecurrent dropOut epsilon forgetGateBiasInit
    gainInit gradientCheck gradientNormalization gradientNormalizationThreshold iDropout idropout
    isMinibatch iUpdater iupdater l1 l1Bias l2 l2Bias learningRate learningRateSchedule
    legacyBatchScaledL2 lossFn lossFunction minibatch momentum momentumSchedule numSamples pretrain
    preTrainIterations regularization regularizationBias rho rmsDecay updater visibleBiasInit
    weightInit weightInitFn weightInitFnRecurrent weightInitRecurrent weightNoise"""
_FOR_SPEED = """cudnnAlgoMode cudnnAllowFallback cudnnBwdDataAlgo cudnnBwdFilterAlgo cudnnFwdAlgo
    helperAllowFallback"""
_FOR_BUILDING = "defaultValueOverridden defaultValueOverriden layerName timeDistributedFormat"
# Layers have these whether they use them or not.
_INHERITED = "activationFn activationFunction nin nout"
_UNNEEDED = frozenset(f"{_FOR_TRAINING} {_FOR_SPEED} {_FOR_BUILDING} {_INHERITED}".split())


class Refusal(Exception):
    """Its message follows the name of the file."""


class Part:
    """Notes which fields were read, as one that nobody knows may change the answer."""

    def __init__(self, values: object, role: Role, where: str, kind: str = "") -> None:
        """Without a `kind`, the object must state its own."""
        self.role, self.where, self.kind = role, where, kind
        if not kind and isinstance(values, dict):
            if isinstance(name := values.get("@class"), str):
                self.kind = name.rpartition(".")[2] if name.startswith(_OWN_PACKAGES) else name
            elif len(values) == 1:  # Up to 1.0.0-alpha.
                ((self.kind, values),) = values.items()
        if not self.kind or not isinstance(values, dict):
            raise Refusal(f"configuration.json does not describe the {role} of {where}. {DAMAGED}")
        self.values: dict[str, Any] = values
        self._read = {"@class"}

    def get(self, key: str, default: object = None) -> Any:
        self._read.add(key)
        value = self.values.get(key)
        return default if value is None else value

    def skip(self, *keys: str) -> None:
        self._read.update(keys)

    def part(self, key: str, role: Role) -> "Part":
        return Part(self.get(key), role, self.where)

    def size(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        if not _is_size(value := self.get(key, default), least):
            raise self.invalid(key, f"a whole number from {least}")
        return int(value)

    def sizes(
        self, key: str, count: int | None = None, default: object = None, *, least: int = 1
    ) -> list[int]:
        values = self.get(key, default)
        is_list = isinstance(values, list) and count in (None, len(values))
        if not is_list or not all(_is_size(value, least) for value in values):
            raise self.invalid(key, f"a list of {count or 'some'} whole numbers from {least}")
        return list(values)

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if not (_is_size(value, -LARGEST) or (type(value) is float and math.isfinite(value))):
            raise self.invalid(key, "a number")
        return float(value)

    def flag(self, key: str, *, default: bool) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise self.invalid(key, "true or false")
        return value

    def choice(self, key: str, known: Collection[str], default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str) or value not in known:
            raise self.unsupported(key)
        return value

    def names(self, key: str) -> list[str]:
        values = self.get(key)
        if not values or not isinstance(values, list) or {*map(type, values)} != {str}:
            raise self.invalid(key, "a list of names")
        return values

    def mapping(self, key: str) -> dict[str, Any]:
        if not isinstance(value := self.get(key, {}), dict):
            raise self.invalid(key, "an object")
        return value

    def is_channels_last(self, key: str) -> bool:
        return self.choice(key, ("NCHW", "NHWC"), "NCHW") == "NHWC"

    def is_time_first(self, key: str = "rnnDataFormat") -> bool:
        return self.choice(key, ("NCW", "NWC"), "NCW") == "NWC"

    def check_all_read(self) -> None:
        for key, value in self.values.items():
            if value is not None and key not in self._read and key not in _UNNEEDED:
                raise self.unsupported(key)

    def unknown(self, context: str = "") -> Refusal:
        return Refusal(
            f"{self.where} has the {self.role} {quoted(self.kind)}, which Modelet does not "
            f"implement{context}. {_UNSUPPORTED}"
        )

    def unsupported(self, key: str, context: str = "") -> Refusal:
        return self.refusal(
            f"has {self._shown(key)}, which Modelet does not implement{context}. {_UNSUPPORTED}"
        )

    def invalid(self, key: str, wanted: str) -> Refusal:
        return self.refusal(f"has {self._shown(key)}, which must be {wanted}. {DAMAGED}")

    def refusal(self, predicate: str) -> Refusal:
        return Refusal(f"{self.where} ({self.kind}) {predicate}")

    def _shown(self, key: str) -> str:
        return f"{json.dumps(key[:80])}: {json.dumps(self.values.get(key))[:80]}"


def _is_size(value: object, least: int) -> bool:
    return type(value) is int and least <= value <= LARGEST
