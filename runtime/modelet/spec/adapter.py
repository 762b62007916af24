"""`spec.model.adapter`: how callers' own objects become tensors, and back."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel
from modelet.spec.names import INSIDE_FOLDER_RULE, Name, RelativePath

Activation = Literal["Softmax", "Sigmoid", "None"]
Pooling = Literal["Mean", "Cls", "Max", "LastToken", "None"]
Aggregation = Literal["Simple", "First", "None"]
Layout = Literal["NCHW", "NHWC"]
ChannelOrder = Literal["RGB", "BGR"]
Resize = Literal["Stretch", "CenterCrop", "Letterbox"]
Interpolation = Literal["Nearest", "Bilinear", "Bicubic", "Lanczos"]

_Pixels = Annotated[int, Field(ge=1, le=8192)]
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Positive = Annotated[_Finite, Field(gt=0)]

_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
ENTRYPOINT = rf"^{_IDENTIFIER}(\.{_IDENTIFIER})*:{_IDENTIFIER}$"
_ONE_INPUT = "set exactly one of text, image and python"
_ONE_OUTPUT = "set exactly one of classification, tokenClassification, embedding and python"
_PYTHON_OR_SIDES = "set either python, or input and/or output"
_ONE_LABEL_SOURCE = "set labels or labelsFile, not both"
_ONE_PROMPT = "set prompt or promptText, not both"
_EDGE_NEEDS_CROP = "shortestEdge has no effect unless resize is CenterCrop"
_PAD_NEEDS_LETTERBOX = "padValue has no effect unless resize is Letterbox"


def _exactly_one(*fields: str) -> str:
    return " + ".join(f"(has(self.{field}) ? 1 : 0)" for field in fields) + " == 1"


class PythonCode(Schema):
    """Code in the model's folder."""

    entrypoint: str = Field(
        max_length=512,
        pattern=ENTRYPOINT,
        description="MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.",
    )


class TextInput(Schema):
    """Tokenises a text, or a pair of texts."""

    model_config = ConfigDict(
        json_schema_extra=cel(("!(has(self.prompt) && has(self.promptText))", _ONE_PROMPT))
    )

    max_tokens: int | None = Field(
        None,
        ge=1,
        le=2**20,
        description="The longest text, special tokens included. Default: what the model's folder "
        "states, as far as the model's shape and positions allow.",
    )
    truncate: bool = Field(
        False, description="Cut a longer text short. Default: false, which refuses it."
    )
    tokenizer_file: RelativePath = Field(
        "tokenizer.json",
        json_schema_extra=INSIDE_FOLDER_RULE,
        description="A Hugging Face tokenizer in the model's folder. Default: tokenizer.json.",
    )
    prompt: str | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="The name of one of the model's own prompts, such as query, to put before "
        "each text. Default: the one that its folder names as the default, if any.",
    )
    prompt_text: str | None = Field(
        None,
        max_length=4096,
        description="What to put before each text, in place of a prompt of the model's. An empty "
        "one turns the model's default prompt off.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.prompt is not None and self.prompt_text is not None:
            raise ValueError(_ONE_PROMPT)
        return self


class ImageSize(Schema):
    """In pixels."""

    height: _Pixels = Field(description="In pixels.")
    width: _Pixels = Field(description="In pixels.")


class ImageInput(Schema):
    """Decodes a JPEG, PNG or WebP picture. What is not set here comes from the model's shape or
    from its image processor's file, and is never guessed."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "!has(self.shortestEdge) || (has(self.resize) && self.resize == 'CenterCrop')",
                _EDGE_NEEDS_CROP,
            ),
            (
                "!has(self.padValue) || (has(self.resize) && self.resize == 'Letterbox')",
                _PAD_NEEDS_LETTERBOX,
            ),
        )
    )

    size: ImageSize | None = Field(None, description="What the model is given.")
    resize: Resize | None = Field(
        None,
        description="Stretch ignores the proportions. CenterCrop fills the size and cuts off the "
        "rest. Letterbox fits the whole picture in, and pads around it.",
    )
    shortest_edge: _Pixels | None = Field(
        None,
        description="For CenterCrop, the shorter side before the crop, such as 256 for a size of "
        "224. Default: just enough to fill the size.",
    )
    pad_value: int | None = Field(
        None, ge=0, le=255, description="For Letterbox, the grey of the padding. Default: 0."
    )
    interpolation: Interpolation | None = Field(
        None, description="Nearest, Bilinear, Bicubic or Lanczos. Default: Bilinear."
    )
    scale: _Positive | None = Field(
        None,
        description="A value is (pixel * scale - mean) / std, for pixels from 0 to 255. "
        "Default: 1/255.",
    )
    mean: list[_Finite] | None = Field(
        None, min_length=1, max_length=3, description="For each channel, in the model's order."
    )
    std: list[_Positive] | None = Field(
        None, min_length=1, max_length=3, description="For each channel, in the model's order."
    )
    layout: Layout | None = Field(
        None, description="NCHW has the channels before the height and width, and NHWC after."
    )
    channel_order: ChannelOrder | None = Field(
        None, description="RGB, or BGR for a model that was trained on OpenCV's pictures."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.shortest_edge and self.resize != "CenterCrop":
            raise ValueError(_EDGE_NEEDS_CROP)
        if self.pad_value is not None and self.resize != "Letterbox":
            raise ValueError(_PAD_NEEDS_LETTERBOX)
        return self


class ClassificationOutput(Schema):
    """Gives labels with their scores, best first."""

    model_config = ConfigDict(
        json_schema_extra=cel(("!(has(self.labels) && has(self.labelsFile))", _ONE_LABEL_SOURCE))
    )

    activation: Activation | None = Field(
        None,
        description="Softmax or Sigmoid turns logits into scores, and None leaves the output as "
        "it is. Default: what the model's folder states or implies.",
    )
    top_k: int | None = Field(None, ge=1, description="How many classes to give. Default: all.")
    labels: list[str] | None = Field(
        None,
        min_length=1,
        description="One for each score. Default: the model's own, or those of config.json.",
    )
    labels_file: RelativePath | None = Field(
        None,
        json_schema_extra=INSIDE_FOLDER_RULE,
        description="A UTF-8 text file in the model's folder, with one label a line.",
    )
    node: Name | None = Field(
        None, description="Which of the ordered output nodes to read, where there are several."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.labels and self.labels_file:
            raise ValueError(_ONE_LABEL_SOURCE)
        return self


class TokenClassificationOutput(Schema):
    """Gives the entities in a text, with their places."""

    model_config = ConfigDict(
        json_schema_extra=cel(("!(has(self.labels) && has(self.labelsFile))", _ONE_LABEL_SOURCE))
    )

    aggregation: Aggregation | None = Field(
        None,
        description="Simple joins neighbouring tokens of one entity. First does too, after giving "
        "each word the label of its first token. None gives single tokens. Default: Simple.",
    )
    labels: list[str] | None = Field(
        None,
        min_length=1,
        description="One for each score of a token, such as O, B-PER and I-PER. Default: those of "
        "config.json.",
    )
    labels_file: RelativePath | None = Field(
        None,
        json_schema_extra=INSIDE_FOLDER_RULE,
        description="A UTF-8 text file in the model's folder, with one label a line.",
    )
    node: Name | None = Field(
        None, description="Which of the ordered output nodes to read, where there are several."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.labels and self.labels_file:
            raise ValueError(_ONE_LABEL_SOURCE)
        return self


class EmbeddingOutput(Schema):
    """Gives one vector."""

    pooling: Pooling | None = Field(
        None,
        description="How the tokens' vectors become one: Mean, Cls (the first), Max or LastToken. "
        "None is for an output that is one vector already. Default: what modules.json says.",
    )
    normalize: bool | None = Field(
        None,
        description="Scale the vector to length 1. Default: what modules.json says, or else false.",
    )
    node: Name | None = Field(
        None, description="Which of the ordered output nodes to read, where there are several."
    )


class AdapterInput(Schema):
    """From a caller's object to the ordered input nodes."""

    model_config = ConfigDict(
        json_schema_extra=cel((_exactly_one("text", "image", "python"), _ONE_INPUT))
    )

    text: TextInput | None = Field(None, description="Takes a text, or a pair of texts.")
    image: ImageInput | None = Field(
        None,
        description="Takes a JPEG, PNG or WebP picture. What is not set here comes from the "
        "model's shape or from its image processor's file.",
    )
    python: PythonCode | None = Field(None, description="A function in the model's folder.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.text, self.image, self.python].count(None) != 2:
            raise ValueError(f"{_ONE_INPUT}. One with no settings is written as `text: {{}}`")
        return self


class AdapterOutput(Schema):
    """From the ordered output nodes to the caller's answer."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                _exactly_one("classification", "tokenClassification", "embedding", "python"),
                _ONE_OUTPUT,
            )
        )
    )

    classification: ClassificationOutput | None = Field(
        None, description="Gives labels with their scores, best first."
    )
    token_classification: TokenClassificationOutput | None = Field(
        None, description="Gives the entities in a text, with their places."
    )
    embedding: EmbeddingOutput | None = Field(None, description="Gives one vector.")
    python: PythonCode | None = Field(None, description="A function in the model's folder.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [self.classification, self.token_classification, self.embedding, self.python]
        if kinds.count(None) != len(kinds) - 1:
            raise ValueError(f"{_ONE_OUTPUT}. One with no settings is written as `embedding: {{}}`")
        return self


class Adapter(Schema):
    """Lets callers send their own objects to /v1/serving and :classify."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("has(self.python) != (has(self.input) || has(self.output))", _PYTHON_OR_SIDES)
        )
    )

    input: AdapterInput | None = Field(
        None, description="What callers send. Default: tensors, by position."
    )
    output: AdapterOutput | None = Field(
        None, description="What callers get. Default: tensors, by position."
    )
    python: PythonCode | None = Field(
        None, description="One class in the model's folder, for both directions."
    )

    @property
    def runs_python(self) -> bool:
        return any(side and side.python for side in (self, self.input, self.output))

    @property
    def named_files(self) -> list[str]:
        """The files of the model's folder that these settings name, apart from Python's."""
        text = self.input.text if self.input else None
        output = self.output
        classes = (output.classification or output.token_classification) if output else None
        names = (text.tokenizer_file if text else None, classes.labels_file if classes else None)
        return [name for name in names if name]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.python is None) == (self.input is None and self.output is None):
            raise ValueError(_PYTHON_OR_SIDES)
        return self
