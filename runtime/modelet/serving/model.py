"""A loaded model, as every protocol calls it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelet.backends.base import Hardware, Tensor
from modelet.errors import InvalidRequest, NotFound, listed, quoted
from modelet.serving.examples import Example, read_examples
from modelet.serving.results import Classes
from modelet.serving.scheduler import Scheduler
from modelet.serving.signature import DEFAULT_SIGNATURE, Signature
from modelet.serving.values import Dialect


@dataclass(frozen=True)
class ServedModel:
    name: str
    version: int
    digest: str
    hardware: Hardware
    signatures: Mapping[str, Signature]
    positional: Signature
    """The ordered nodes, which stay as they are when serving_default is declared."""
    scheduler: Scheduler

    def signature(self, name: str) -> Signature:
        try:
            return self.signatures[name or DEFAULT_SIGNATURE]
        except KeyError:
            raise InvalidRequest(
                f"Model {self.name!r} has no signature {quoted(name)}. "
                f"Its signatures are {listed(self.signatures)}."
            ) from None

    async def predict(self, signature: Signature, tensors: Sequence[Tensor]) -> list[Tensor]:
        return await self.scheduler.run(signature.batcher, tensors)

    async def classify(
        self, signature: Signature, examples: Sequence[Example], dialect: Dialect
    ) -> Classes:
        if not signature.classification:
            able = [name for name, other in self.signatures.items() if other.classification]
            raise _cannot("Classify", "a table named 'scores' or 'classes'", signature, able)
        outputs = await self.predict(signature, read_examples(signature, examples, dialect))
        return signature.classification.read(outputs, len(examples))

    async def regress(
        self, signature: Signature, examples: Sequence[Example], dialect: Dialect
    ) -> Tensor:
        if not signature.regression:
            able = [name for name, other in self.signatures.items() if other.regression]
            raise _cannot("Regress", "one float a row, named 'outputs'", signature, able)
        outputs = await self.predict(signature, read_examples(signature, examples, dialect))
        return signature.regression.read(outputs, len(examples))

    def close(self) -> None:
        """End any run that outlived its request, which would keep the process from exiting."""
        for signature in (self.positional, *self.signatures.values()):
            signature.batcher.runner.abort()


class Catalog:
    """The models of one server. The first answers routes that name no model."""

    def __init__(self, models: Sequence[ServedModel]) -> None:
        self.models = models
        self.first = models[0]
        self._by_name = {model.name: model for model in models}

    def get(self, name: str) -> ServedModel | None:
        return self._by_name.get(name)

    def find(self, name: str, version: int | None = None) -> ServedModel:
        model = self.get(name)
        if model is None:
            raise NotFound(
                f"There is no model {quoted(name)}. Served here: {listed(self._by_name)}."
            )
        if version not in (None, model.version):
            raise NotFound(f"Model {name!r} has no version {version}, only {model.version}.")
        return model


def _cannot(method: str, needs: str, signature: Signature, able: list[str]) -> InvalidRequest:
    has = ", ".join(f"{name!r} ({spec})" for name, spec in signature.outputs.items())
    remedy = (
        f"Set signature_name to one of {listed(able)}."
        if able
        else f"Declare a signature with method {method}, or use predict."
    )
    return InvalidRequest(
        f"{method} needs an output that is {needs}, but signature {signature.name!r} has {has}. "
        f"{remedy}"
    )
