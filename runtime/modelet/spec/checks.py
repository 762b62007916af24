"""`spec.model.checks`: requests whose answers a version must get right before it takes traffic."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from modelet.spec.base import AnyJson, Schema, finite_float
from modelet.spec.names import Name

CheckMethod = Literal["Predict", "Classify", "Regress", "Serving"]

_Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_AS_TEXT = "Give it as a string of JSON to keep 1.0, null and large integers as they are."


class Tolerance(Schema):
    """A float passes if it is within absolute + relative * |expected| of the expected one."""

    absolute: _Margin = Field(1e-5, description="Default: 0.00001.")
    relative: _Margin = Field(1e-4, description="Default: 0.0001.")


class Expectation(Schema):
    """What the answer must hold."""

    top_labels: list[str] | None = Field(
        None, min_length=1, description="The best label of each example or item, in order."
    )
    response: AnyJson = Field(
        None, description=f"The reply's body. Keys that it leaves out are not compared. {_AS_TEXT}"
    )
    tolerance: Tolerance | None = Field(
        None, description="For the floats in response: absolute + relative * |expected|."
    )

    @property
    def body(self) -> Any:
        return _parsed(self.response, "response")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.top_labels is None) == (self.response is None):
            raise ValueError("set exactly one of topLabels and response")
        if self.tolerance and self.response is None:
            raise ValueError("tolerance has no effect without response")
        if self.response is not None and not _says_something(self.body):
            raise ValueError("response holds no value, so the check could never fail")
        return self


class Check(Schema):
    """One request, and what it must give."""

    name: Name = Field(description="What a failure is reported under.")
    method: CheckMethod | None = Field(
        None,
        description="Predict, Classify or Regress, as on TensorFlow Serving's routes, or Serving "
        "for /v1/serving. Default: Classify for a request with 'examples', Predict for one with "
        "'instances' or 'inputs', and otherwise Serving.",
    )
    signature: Name | None = Field(None, description="Default: serving_default.")
    request: AnyJson = Field(description=f"The request's body. {_AS_TEXT}")
    expect: Expectation = Field(description="What the answer must hold.")

    @property
    def body(self) -> Any:
        return _parsed(self.request, "request")

    @property
    def route(self) -> CheckMethod:
        keys = self.body.keys() if isinstance(self.body, dict) else set()
        if self.method or "examples" in keys:
            return self.method or "Classify"
        return "Predict" if keys & {"instances", "inputs"} else "Serving"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.route == "Serving":
            if self.signature:
                raise ValueError("signature has no effect on the method Serving")
        elif not isinstance(self.body, dict):
            raise ValueError(f"the request of the method {self.route} must be an object")
        elif self.signature and "signature_name" in self.body:
            raise ValueError("set signature, or the request's signature_name, not both")
        if self.expect.top_labels and self.route not in ("Classify", "Serving"):
            raise ValueError(f"topLabels needs the method Classify or Serving, not {self.route}")
        return self


def read_json(text: str) -> Any:
    """Python's parser alone would drop the sign of -0, and make infinity of 1e999."""
    return json.loads(
        text,
        parse_int=lambda literal: -0.0 if literal == "-0" else int(literal),
        parse_float=finite_float,
    )


def _parsed(value: object, field: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return read_json(value)
    except ValueError as error:
        raise ValueError(f"{field} is a string, so it must be JSON: {error}") from error


def _says_something(value: object) -> bool:
    """An empty list does: that there is nothing in it."""
    return any(map(_says_something, value.values())) if isinstance(value, dict) else True
