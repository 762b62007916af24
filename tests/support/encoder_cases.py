"""The tiny models whose answers are stored from the libraries. tests/examples records them."""

import json
from functools import cache, partial

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

from tests.support.adapters import WORDS, write_json
from tests.support.encoders import SIZE, linear, norm, random_weights, write_encoder
from tests.support.paths import ROOT

ANSWERS = ROOT / "tests/examples/encoder_answers.jsonl"
TEXTS = ["it is a good test it is", "bad", "a bad unheard test"]
PAIRS = [[TEXTS[0], TEXTS[1]], [TEXTS[1], TEXTS[2]]]

SEQUENCE, TOKENS = "ForSequenceClassification", "ForTokenClassification"
FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert")
MODES = ["weightedmean", "cls", "lasttoken", "max", "mean", "mean_sqrt_len_tokens"]
IDENTITY = "torch.nn.modules.linear.Identity"


@cache
def recorded():
    return dict(map(json.loads, ANSWERS.read_text().splitlines()))


def tensors_for(folder):
    """A full row, one padded on the right by more than a local window, and one on the left."""
    config = json.loads((folder / "config.json").read_text())
    length = 150 if config["max_position_embeddings"] == 160 else 11
    random = np.random.RandomState(0)
    mask = np.ones((3, length), np.int64)
    mask[1, 3:] = mask[2, :-5] = 0
    ids = random.randint(2, len(WORDS), mask.shape)
    tensors = {"input_ids": np.where(mask, ids, config["pad_token_id"]), "attention_mask": mask}
    if config.get("type_vocab_size", 2 * (config["model_type"] == "bert")) > 1:
        tensors["token_type_ids"] = random.randint(0, 2, mask.shape)
    return tensors


def _case(family, head=SEQUENCE, **options):
    return partial(write_encoder, family=family, head=head, **options)


def _stored_as(dtype):
    return lambda weights: {name: each.astype(dtype) for name, each in weights.items()}


def _with_old_names(weights):
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): each
        for name, each in weights.items()
    }
    return renamed | {"bert.embeddings.position_ids": np.arange(64)[None]}


def write_sharded(folder):
    single = write_encoder(folder, "bert", SEQUENCE) / "model.safetensors"
    weights = load_file(single)
    places = {
        name: f"model-0000{at % 3 + 1}-of-00003.safetensors" for at, name in enumerate(weights)
    }
    for file in set(places.values()):
        shard = {name: weights[name] for name in weights if places[name] == file}
        save_file(shard, folder / file, {"format": "pt"})
    write_json(folder, "model.safetensors.index.json", {"metadata": {}, "weight_map": places})
    single.unlink()
    return folder


_ACTIVATIONS = "gelu_new gelu_fast gelu_pytorch_tanh gelu_python_tanh gelu_accurate gelu_python"
TRANSFORMERS = {
    **{
        f"{family} {head}": _case(family, head)
        for family in FAMILIES
        for head in ("Model", SEQUENCE, TOKENS)
    },
    **{
        f"bert with {name}": _case("bert", hidden_act=name)
        for name in (*_ACTIVATIONS.split(), "relu", "silu", "swish", "tanh", "sigmoid", "linear")
    },
    "bert in float16": _case("bert", edit=_stored_as(np.float16)),
    "bert in bfloat16": _case("bert", edit=_stored_as(ml_dtypes.bfloat16)),
    "bert in shards": write_sharded,
    "bert with old names": _case("bert", edit=_with_old_names),
    "bert with other sizes": _case(
        "bert", layer_norm_eps=0.1, num_attention_heads=4, num_hidden_layers=1, id2label={0: "A"}
    ),
    "bert with keys that nothing reads": _case("bert", directionality="bidi", pooler_fc_size=3),
    "distilbert with relu, and BERT's keys": _case(
        "distilbert", activation="relu", num_attention_heads=4, sinusoidal_pos_embds=True
    ),
    "roberta with types and another pad": _case("roberta", type_vocab_size=2, pad_token_id=0),
    "xlm-roberta for long texts": _case("xlm-roberta", max_position_embeddings=2100),
    "mpnet at every distance": _case("mpnet", TOKENS, max_position_embeddings=160),
    "modernbert for long texts": _case("modernbert", TOKENS, max_position_embeddings=8192),
    "modernbert with biases and a mean": _case(
        "modernbert",
        **{f"{each}_bias": True for each in ("attention", "mlp", "norm", "classifier")},
        classifier_pooling="mean",
        classifier_activation="silu",
        hidden_activation="relu",
        norm_eps=0.1,
    ),
    "modernbert as Transformers 4 spelt it": _case(
        "modernbert",
        TOKENS,
        global_attn_every_n_layers=2,
        global_rope_theta=50.0,
        local_rope_theta=7.0,
        local_attention=7,
        position_embedding_type="sans_pos",
    ),
    "modernbert as Transformers 5 spells it": _case(
        "modernbert",
        TOKENS,
        layer_types=["sliding_attention", "full_attention"] * 2,
        rope_parameters={
            "full_attention": {"rope_type": "default", "rope_theta": 50.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 7.0},
        },
        global_rope_theta=3.0,
        global_attn_every_n_layers=3,
        sliding_window=1,
    ),
}


def pooling(*modes, size=SIZE, **config):
    return "Pooling", {"embedding_dimension": size, "pooling_mode": list(modes), **config}, {}


def dense(inputs, outputs, **config):
    shapes = linear("linear", inputs, outputs, config.get("bias", True))
    if config.get("use_residual") and inputs != outputs:
        shapes |= linear("residual", inputs, outputs, bias=False)
    return "Dense", {"in_features": inputs, "out_features": outputs, **config}, shapes


def normalize(**config):
    return "Normalize", config, {}


def write_sentence_model(folder, *steps, encoder=write_encoder, **settings):
    """Each step is its class, its config, and the shapes of its weights."""
    encoder(folder)
    listing = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for index, (kind, config, shapes) in enumerate(steps, 1):
        path = f"{index}_{kind}"
        listing.append({"path": path, "type": f"sentence_transformers.models.{kind}"})
        write_json(folder, f"{path}/config.json", config)
        if shapes:
            save_file(random_weights(shapes, index), folder / path / "model.safetensors")
    numbered = [{"idx": at, "name": str(at), **each} for at, each in enumerate(listing)]
    write_json(folder, "modules.json", numbered)
    write_json(folder, "config_sentence_transformers.json", settings)
    return folder


def _steps(*steps, **options):
    return lambda folder: write_sentence_model(folder, *steps, **options)


def _cross_encoder(*steps, encoder, task, read, written, **settings):
    def write(folder):
        modalities = {"text": {"method": "forward", "method_output_name": read}}
        config = {"modality_config": modalities, "module_output_name": written}
        write_json(folder, "sentence_bert_config.json", {"transformer_task": task, **config})
        options = {"encoder": encoder, "model_type": "CrossEncoder", **settings}
        return write_sentence_model(folder, *steps, **options)

    return write


PROMPTED = {"prompts": {"query": "it is "}, "default_prompt_name": "query"}
_ON_TOKENS = {"module_input_name": "token_embeddings"}
EMBEDDERS = {
    "only what the adapter does": _steps(pooling("mean"), normalize()),
    "every mode, then Dense": _steps(pooling(*MODES), dense(6 * SIZE, 8), normalize()),
    "old flags": _steps(
        (
            "Pooling",
            {
                "word_embedding_dimension": SIZE,
                "pooling_mode_mean_tokens": True,
                "pooling_mode_cls_token": True,
                "pooling_mode_max_tokens": False,
            },
            {},
        ),
        dense(2 * SIZE, 8, activation_function=IDENTITY, bias=False),
    ),
    "Normalize before Dense": _steps(pooling("mean"), normalize(), dense(SIZE, 8)),
    "steps on tokens": _steps(
        normalize(),
        dense(SIZE, 8, **_ON_TOKENS),
        normalize(**_ON_TOKENS),
        pooling("mean", size=8),
    ),
    "residuals, a norm and each activation": _steps(
        pooling("cls"),
        dense(SIZE, 8, use_residual=True),
        ("Dropout", {"dropout": 0.5}, {}),
        *(
            dense(
                8, 8, use_residual=True, activation_function=f"torch.nn.modules.activation.{name}"
            )
            for name in ("GELU", "ReLU", "Sigmoid", "SiLU")
        ),
        ("LayerNorm", {"dimension": 8}, norm("norm", 8)),
    ),
    "a prompt, and a cut vector": _steps(
        pooling("mean"), dense(SIZE, 8), normalize(), **PROMPTED, truncate_dim=5
    ),
    "a prompt that is not pooled": _steps(pooling("mean", include_prompt=False), **PROMPTED),
    "no prompt to leave out": _steps(pooling("mean", include_prompt=False), dense(SIZE, 8)),
    "the class that it was trained from": _steps(
        pooling("mean"), encoder=_case("bert", "Model", architectures=["Bert" + SEQUENCE])
    ),
    **{
        f"{family} from masked language modelling": _steps(
            pooling("mean"), encoder=_case(family, "ForMaskedLM")
        )
        for family in FAMILIES
    },
}
CROSS_ENCODERS = {
    "with a head": _cross_encoder(
        encoder=_case("bert", id2label={0: "LABEL_0"}),
        task="sequence-classification",
        read="logits",
        written="scores",
        activation_fn=IDENTITY,
    ),
    "with steps": _cross_encoder(
        pooling("cls"),
        dense(SIZE, SIZE, bias=False),
        ("LayerNorm", {"dimension": SIZE}, norm("norm")),
        dense(SIZE, 1, activation_function=IDENTITY, module_output_name="scores"),
        encoder=_case("modernbert", "Model"),
        task="feature-extraction",
        read="last_hidden_state",
        written="token_embeddings",
    ),
}
