"""One loaded version of a model, as every protocol calls it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelet.backends.base import Example, Hardware, Tensor
from modelet.errors import InvalidRequest, UnknownSignature, listed, quoted
from modelet.serving.examples import read_examples
from modelet.serving.results import Classes
from modelet.serving.scheduler import Scheduler
from modelet.serving.signature import DEFAULT_SIGNATURE, Signature
from modelet.serving.sources import ModelSource
from modelet.serving.values import Dialect
from modelet.storage import ModelFiles


@dataclass(frozen=True, eq=False)
class ServedModel:
    """Holding one keeps its memory, so hold it no longer than a request."""

    source: ModelSource
    version: int
    files: ModelFiles
    hardware: Hardware
    signatures: Mapping[str, Signature]
    ordered: Signature | None
    """The ordered nodes, which stay as they are when serving_default is declared."""
    definitions: Mapping[str, bytes]
    """A SavedModel's serialised `SignatureDef`s, but for those that a declared one replaces."""
    scheduler: Scheduler

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def positional(self) -> Signature:
        if self.ordered is None:
            raise InvalidRequest(
                f"Model {self.name!r} has no positions, as it has no signature serving_default. "
                "Set spec.model.orderedInputNodes and orderedOutputNodes."
            )
        return self.ordered

    def signature(self, name: str) -> Signature:
        name = name or DEFAULT_SIGNATURE
        try:
            return self.signatures[name]
        except KeyError:
            raise UnknownSignature(
                f"Model {self.name!r} has no signature {quoted(name)}. "
                f"Its signatures are {listed(self.signatures)}."
            ) from None

    async def predict(self, signature: Signature, tensors: Sequence[Tensor]) -> list[Tensor]:
        return await self.scheduler.run(signature.batcher, tensors)

    async def classify(
        self, signature: Signature, examples: Sequence[Example], dialect: Dialect
    ) -> Classes:
        if isinstance(signature.classification, str):
            able = [s.name for s in self.signatures.values() if type(s.classification) is not str]
            raise _cannot("Classify", signature.classification, signature, able)
        outputs = await self.predict(signature, read_examples(signature, examples, dialect))
        return signature.classification.read(outputs, len(examples))

    async def regress(
        self, signature: Signature, examples: Sequence[Example], dialect: Dialect
    ) -> Tensor:
        if isinstance(signature.regression, str):
            able = [s.name for s in self.signatures.values() if type(s.regression) is not str]
            raise _cannot("Regress", signature.regression, signature, able)
        outputs = await self.predict(signature, read_examples(signature, examples, dialect))
        return signature.regression.read(outputs, len(examples))

    def close(self) -> None:
        """End any run that outlived its request, which would keep the process from exiting."""
        for signature in (self.ordered, *self.signatures.values()):
            if signature:
                signature.batcher.runner.abort()


def _cannot(method: str, needs: str, signature: Signature, able: list[str]) -> InvalidRequest:
    has = ", ".join(f"{name!r} ({spec})" for name, spec in signature.outputs.items())
    remedy = (
        f"Set signature_name to one of {listed(able)}."
        if able
        else f"Declare a signature with method {method}, or use predict."
    )
    return InvalidRequest(
        f"To {method.lower()}, signature {signature.name!r} needs {needs}. "
        f"Its outputs are {has}. {remedy}"
    )
