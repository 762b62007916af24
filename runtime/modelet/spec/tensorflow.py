"""`spec.tensorflowServing`."""

from typing import Literal

from pydantic import Field

from modelet.spec.base import Schema


class TensorflowServing(Schema):
    """Options of TensorFlow Serving's API. The defaults are that server's."""

    check_method_name: bool = Field(
        False,
        description="Refuse to classify or regress with a signature of another method. Default: "
        "false, as TensorFlow 2 marks every signature as predict.",
    )
    tensor_encoding: Literal["Fields", "Content"] = Field(
        "Fields",
        description="Whether gRPC replies hold numbers in typed fields such as float_val "
        "(Fields, the default), or packed in tensor_content, which is faster.",
    )
    cors: bool = Field(
        False, description="Let pages of any origin call the routes under /v1/. Default: false."
    )
