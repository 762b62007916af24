"""Sentence Transformers' steps as nodes, for a model that has more than an adapter takes."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from modelet.advice import OTHER_ARCHITECTURES
from modelet.backends.onnx.translators.graph_writer import GraphWriter
from modelet.backends.onnx.translators.transformers.config import Config, read_config, read_json
from modelet.backends.onnx.translators.transformers.heads import HIDDEN, LOGITS
from modelet.backends.onnx.translators.transformers.network import ROWS, Head, Network
from modelet.backends.onnx.translators.transformers.pooling import pool
from modelet.backends.onnx.translators.transformers.weights import Weights, open_weights
from modelet.errors import InvalidSignature, ModelLoadFailed, listed, prefixed, quoted
from modelet.sentence_steps import (
    MODEL_FILE,
    MODULES_FILE,
    TRANSFORMER_STEP_FILES,
    Step,
    further_steps,
    parse_steps,
    pooling_modes,
)

_TOKENS, _SENTENCE = "token_embeddings", "sentence_embedding"
_KINDS = ("Pooling", "Dense", "Normalize", "LayerNorm", "Dropout")
# By model_type: the feature that the library answers with, and the name of its output.
_RESULTS = {"SentenceTransformer": (_SENTENCE, _SENTENCE), "CrossEncoder": ("scores", LOGITS)}
_PLACES = ("module_input_name", "module_output_name")
# The first is the default.
_ACTIVATIONS = {
    "torch.nn.modules.activation.Tanh": "tanh",
    "torch.nn.modules.activation.GELU": "gelu",
    "torch.nn.modules.activation.ReLU": "relu",
    "torch.nn.modules.activation.Sigmoid": "sigmoid",
    "torch.nn.modules.activation.SiLU": "silu",
    "torch.nn.modules.linear.Identity": "linear",
}


@dataclass(frozen=True)
class _Feature:
    """What one step hands to the next: a vector for each row, or for each token."""

    node: str
    size: int
    is_pooled: bool


class SentenceModel:
    """It has no steps if the library did not save it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        listing = read_json(folder, MODULES_FILE) if (folder / MODULES_FILE).is_file() else []
        with prefixed("", ModelLoadFailed, InvalidSignature):
            self._steps = parse_steps(listing)
        self._kind = self._settings(MODEL_FILE).choice(
            "model_type", _RESULTS, "SentenceTransformer"
        )

    def choose_head(self, stated: Head, weights: Weights) -> Head:
        """A folder may keep the class, or the steps, of the model that it was trained from."""
        if not self._steps:
            return stated
        has_head = any(f"classifier.{name}" in weights for name in ("weight", "dense.weight"))
        if self._kind == "SentenceTransformer" and stated != "none" and has_head:
            return stated
        first, *others = self._steps
        unknown = [step.kind for step in others if step.kind not in _KINDS]
        if first.kind != "Transformer" or first.file() != "config.json":
            unknown.insert(0, f"{first.kind} in {first.path}" if first.path else first.kind)
        if unknown:
            raise ModelLoadFailed(
                f"{MODULES_FILE} has the step {listed(unknown)}, which Modelet does not implement. "
                f"It implements a Transformer at the top of the folder, and then "
                f"{', '.join(_KINDS)}. {OTHER_ARCHITECTURES}"
            )
        is_classifier = self._kind == "CrossEncoder" and not others
        self._check_transformer(is_classifier=is_classifier)
        return "sequence" if is_classifier else "none"

    def add_steps(self, graph: GraphWriter) -> None:
        """After a bare model's graph."""
        if not (self._steps[1:] if self._kind == "CrossEncoder" else further_steps(self._steps)):
            return
        features = {_TOKENS: _Feature(HIDDEN, graph.last_size(HIDDEN), is_pooled=False)}
        for index, step in enumerate(self._steps[1:], 1):
            if step.kind != "Dropout":
                features |= self._add_step(graph, step, f"{index}_{step.kind}", features)
        key, name = _RESULTS[self._kind]
        if key not in features or not features[key].is_pooled:
            raise ModelLoadFailed(
                f"The steps in {MODULES_FILE} give no {key!r} with one vector for each text. "
                f"{OTHER_ARCHITECTURES}"
            )
        graph.output(features[key].node, name, [ROWS, features[key].size])

    def _add_step(
        self, graph: GraphWriter, step: Step, name: str, features: dict[str, _Feature]
    ) -> dict[str, _Feature]:
        config = self._settings(step.file(), is_required=step.kind != "Normalize")
        if step.kind == "Pooling":
            return {_SENTENCE: _pooling(graph, config, features[_TOKENS], name)}
        source = config.values.get("module_input_name", _SENTENCE)
        if step.kind == "Normalize" and str(source) not in features:
            return {}  # As the library does.
        x = features[config.choice("module_input_name", features, _SENTENCE)]
        target = str(config.values.get("module_output_name") or source)
        if step.kind == "Normalize":
            length = graph.node("Max", graph.node("ReduceL2", x.node, [-1]), 1e-12)
            return {target: replace(x, node=graph.node("Div", x.node, length, name=name))}
        file = step.file("model.safetensors")
        with open_weights(self._folder, file=file, scope=f"{name}.") as weights:
            add = _dense if step.kind == "Dense" else _layer_norm
            result = add(Network(graph, weights, config), x, name)
            weights.check_all_used()
        return {target: result}

    def _check_transformer(self, *, is_classifier: bool) -> None:
        task, read, written = (
            ("sequence-classification", LOGITS, "scores")
            if is_classifier
            else ("feature-extraction", HIDDEN, _TOKENS)
        )
        for config in map(self._settings, TRANSFORMER_STEP_FILES):
            config.refuse_if_set("config_args", "config_kwargs", "model_args", "model_kwargs")
            config.choice("transformer_task", [task], task)
            config.choice("module_output_name", [written], written)
            text = config.section("modality_config").section("text")
            text.choice("method", ["forward"], "forward")
            text.choice("method_output_name", [read], read)

    def _settings(self, name: str, *, is_required: bool = False) -> Config:
        is_read = is_required or (self._folder / name).is_file()
        return read_config(self._folder, name) if is_read else Config({}, name)


def _pooling(graph: GraphWriter, config: Config, tokens: _Feature, name: str) -> _Feature:
    """With the prompt's tokens. If the model leaves those out, the adapter refuses a prompt."""
    modes, unknown = pooling_modes(config.values)
    if unknown or tokens.is_pooled:
        cause = f"has {listed(unknown)}" if unknown else f"pools {quoted(tokens.node)} again"
        raise ModelLoadFailed(
            f"{config.file} {cause}, which Modelet does not implement. {OTHER_ARCHITECTURES}"
        )
    vectors = [pool(graph, tokens.node, mode) for mode in modes]
    node = graph.node("Concat", *vectors, name=name, axis=-1)
    return _Feature(node, len(modes) * tokens.size, is_pooled=True)


def _dense(network: Network, x: _Feature, name: str) -> _Feature:
    config = network.config
    config.refuse_others(
        "in_features", "out_features", "bias", "activation_function", "use_residual", *_PLACES
    )
    _require_size(config, "in_features", x)
    size = config.size("out_features")
    linear = partial(network.linear, x.node, inputs=x.size, outputs=size)
    y = linear(f"{name}.linear", bias=config.flag("bias", True))
    function = config.choice("activation_function", _ACTIVATIONS, next(iter(_ACTIVATIONS)))
    y = network.activation(y, _ACTIVATIONS[function])
    if config.flag("use_residual", False):
        residual = x.node if size == x.size else linear(f"{name}.residual", bias=False)
        y = network.graph.node("Sum", y, residual)
    return replace(x, node=network.graph.node("Identity", y, name=name), size=size)


def _layer_norm(network: Network, x: _Feature, name: str) -> _Feature:
    network.config.refuse_others("dimension")
    _require_size(network.config, "dimension", x)
    node = network.layer_norm(x.node, f"{name}.norm", size=x.size, epsilon=1e-5, name=name)
    return replace(x, node=node)


def _require_size(config: Config, key: str, x: _Feature) -> None:
    if config.size(key) != x.size:
        raise config.invalid(key, f"{x.size}, which the step before it gives")
