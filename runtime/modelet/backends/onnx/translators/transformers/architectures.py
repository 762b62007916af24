"""The table of the architectures that are implemented."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from modelet.backends.onnx.translators.transformers.bert import build_bert, build_roberta
from modelet.backends.onnx.translators.transformers.config import Config
from modelet.backends.onnx.translators.transformers.distilbert import build_distilbert
from modelet.backends.onnx.translators.transformers.modernbert import build_modernbert
from modelet.backends.onnx.translators.transformers.mpnet import build_mpnet
from modelet.backends.onnx.translators.transformers.network import Head, Network
from modelet.backends.onnx.translators.transformers.resnet import build_resnet
from modelet.backends.onnx.translators.transformers.timm import build_timm_resnet
from modelet.backends.onnx.translators.transformers.vit import build_vit


@dataclass(frozen=True)
class Architecture:
    build: Callable[[Network, Head], None]
    prefix: str
    """Of the bare model's weights, in a checkpoint that has a head."""
    heads: Mapping[str, Head]
    """By the name of Transformers' class. The first is for a config that names none."""


def _text_heads(family: str, *pretraining: str) -> dict[str, Head]:
    """AutoModel and Sentence Transformers load a pretraining checkpoint as the bare encoder."""
    bare = ("Model", "ForMaskedLM", *pretraining)
    return {
        **{f"{family}{suffix}": "none" for suffix in bare},
        f"{family}ForSequenceClassification": "sequence",
        f"{family}ForTokenClassification": "tokens",
    }


def _image_heads(family: str) -> dict[str, Head]:
    return {f"{family}Model": "none", f"{family}ForImageClassification": "image"}


# timm's own config names no model_type or class, and the model has its head.
_TIMM = Architecture(
    build_timm_resnet,
    "timm_model.",
    {"TimmWrapperForImageClassification": "image", "TimmWrapperModel": "none"},
)
# By model_type.
ARCHITECTURES = {
    "bert": Architecture(build_bert, "bert.", _text_heads("Bert", "ForPreTraining")),
    "distilbert": Architecture(build_distilbert, "distilbert.", _text_heads("DistilBert")),
    "roberta": Architecture(build_roberta, "roberta.", _text_heads("Roberta")),
    "xlm-roberta": Architecture(build_roberta, "roberta.", _text_heads("XLMRoberta")),
    "mpnet": Architecture(build_mpnet, "mpnet.", _text_heads("MPNet")),
    "modernbert": Architecture(build_modernbert, "model.", _text_heads("ModernBert")),
    "resnet": Architecture(build_resnet, "resnet.", _image_heads("ResNet")),
    "vit": Architecture(build_vit, "vit.", _image_heads("ViT")),
}

# Transformers reads these for any architecture. Like it, we pass over keys that nothing reads.
_UNIMPLEMENTED = (
    "auto_map",
    "quantization_config",
    "is_decoder",
    "is_causal",
    "is_encoder_decoder",
    "add_cross_attention",
    "pruned_heads",
    "per_layer_config",
    "transformers_weights",
)


def choose_architecture(config: Config) -> tuple[Architecture, Head]:
    kind = config.values.get("model_type")
    is_timm = "architecture" in config.values and kind in (None, "timm_wrapper")
    architecture = _TIMM if is_timm else ARCHITECTURES[config.choice("model_type", ARCHITECTURES)]
    config.refuse_if_set(*_UNIMPLEMENTED)
    match config.values.get("architectures") or [next(iter(architecture.heads))]:
        case [str(name)] if name in architecture.heads:
            return architecture, architecture.heads[name]
    raise config.refusal("architectures", architecture.heads)
