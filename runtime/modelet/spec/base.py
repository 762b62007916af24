"""What all parts of the resource share: camelCase names, no coercion, no unknown fields."""

import math
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    JsonValue,
    ValidationError,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel
from pydantic.config import JsonDict
from pydantic_core import ErrorDetails

from modelet.errors import InvalidSpec, listed, repeated

AnyJson = Annotated[JsonValue, WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})]

# A piece of a Kubernetes object that we pass on, and leave to the API server to judge.
KubernetesObject = Annotated[
    dict[str, Any],
    WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
]

# Makes the API server refuse repeated names; the same rule in CEL exceeds its cost budget.
KEYED_BY_NAME: JsonDict = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


class Schema(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, strict=True, defer_build=True
    )

    @classmethod
    def parse(cls, document: object) -> Self:
        """Validate parsed YAML or JSON. Raises InvalidSpec, which lists every fault."""
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise InvalidSpec("\n".join(map(_explain, error.errors()))) from error

    def as_written(self) -> dict[str, Any]:
        """The fields that the user set, without our defaults."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


class Tolerant(Schema):
    """For what another process wrote. That may be the newer, so unknown fields are passed over."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True)

    @classmethod
    def decode(cls, text: str | bytes) -> Self | None:
        """None unless it is the JSON of one."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None


def cel(*rules: tuple[str, str]) -> JsonDict:
    """Schema extras that make the API server enforce each (rule, message)."""
    return {
        "x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules]
    }


def requiring(holds: Callable[[Any], object], message: str) -> AfterValidator:
    """Refuses a field's value with `message`, unless `holds` is true of it."""

    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(message)
        return value

    return AfterValidator(check)


def refuse_repeats(names: Iterable[str], *, among: str) -> None:
    if twice := repeated(names):
        raise ValueError(f"{listed(twice)} appears more than once in {among}")


def finite_float(literal: str) -> float:
    if math.isinf(value := float(literal)):
        raise ValueError(f"the number {literal[:40]} is too large")
    return value


def _explain(fault: ErrorDetails) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    where = f"{path.lstrip('.')}: " if path else ""
    value = fault["input"]
    match fault["type"]:
        case "extra_forbidden":
            return f"{where}unknown field. Check its spelling and indentation, or remove it."
        case "missing":
            return f"{where}this field is required."
        case "value_error":
            return f"{where}{fault['ctx']['error']}."
        case "string_type" if isinstance(value, bool):
            return f"{where}YAML reads a bare y, n, yes, no, on or off as a boolean. Quote it."
        case "string_type" if isinstance(value, int | float):
            return f"{where}expected text, got the number {value}. Quote it."
        case "string_unicode":
            return f"{where}{value!r:.200} is not UTF-8. Rename it."
        case "model_type" | "dict_type":
            return f"{where}expected a mapping of fields, got {value!r:.80}."
        case _:
            return f"{where}{fault['msg']}, got {value!r:.80}."
