"""The original libraries' answers. It runs in their own environment, and prints JSON."""

import json
import sys
from pathlib import Path

import safetensors.torch
import timm
import torch
import transformers
from PIL import Image
from sentence_transformers import CrossEncoder, SentenceTransformer


def embeddings(name, texts):
    return SentenceTransformer(name).encode(texts).tolist()


def embeddings_of_each(folders, texts):
    return [embeddings(folder, texts) for folder in folders]


def rerank(name, given):
    """Saves the model as the library does now."""
    model = CrossEncoder(name, activation_fn=getattr(torch.nn, given["activation"])())
    model.save_pretrained(given["folder"])
    return pair_scores(given["folder"], given["pairs"])


def pair_scores(name, pairs):
    return CrossEncoder(name).predict(pairs).tolist()


def clip_pixels(folder, files):
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
    images = transformers.CLIPImageProcessorPil(size=40, crop_size=32)
    transformers.CLIPProcessor(images, tokenizer).save_pretrained(folder)
    return [images(Image.open(file))["pixel_values"][0].tolist() for file in files]


def token_ids_of_each(folders, texts):
    return [transformers.AutoTokenizer.from_pretrained(each)(texts).input_ids for each in folders]


def sentiments(name, items):
    pipeline = transformers.pipeline("text-classification", name)
    inputs = [dict(zip(("text", "text_pair"), each, strict=False)) for each in items]
    return pipeline(inputs, top_k=None, truncation=True)


def entities(name, texts):
    pipeline = transformers.pipeline("token-classification", name)
    return {
        kind: pipeline(texts, aggregation_strategy=kind.lower())
        for kind in ("Simple", "First", "None")
    }


def tokens_and_entities(folders, texts):
    """The last folder has a model. The last input of each other one is a pair."""
    found = []
    for folder in folders[:-1]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        inputs = [*zip(texts, strict=True), texts[:2]]
        encodings = [tokenizer(*each, return_offsets_mapping=True) for each in inputs]
        found.append([[each.input_ids, each.offset_mapping] for each in encodings])
    return found, entities(folders[-1], texts)


def vision_outputs(folders, inputs):
    answers = []
    for folder, given in zip(folders, map(torch.tensor, inputs), strict=True):
        config = json.loads(Path(folder, "config.json").read_bytes())
        if "architecture" in config:
            model = timm.create_model(f"local-dir:{folder}").eval()
            model.load_state_dict(safetensors.torch.load_file(f"{folder}/model.safetensors"))
            bare = {
                "last_hidden_state": model.forward_features(given),
                "pooler_output": model(given),
            }
            outputs = {"logits": model(given)} if model.num_classes else bare
        else:
            kind = getattr(transformers, config["architectures"][0])
            model, report = kind.from_pretrained(folder, output_loading_info=True)
            assert not any(report.values()), report
            outputs = dict(model(given))
            if config["model_type"] == "vit":
                outputs.pop("pooler_output", None)
        answers.append({name: each.flatten().tolist() for name, each in outputs.items()})
    return answers


def timm_variants(folder, given):
    """Saves each with its own layers, but narrow and with random weights."""
    inputs, answers = torch.tensor(given["pixels"]), []
    for name in given["names"]:
        model = timm.create_model(name, num_classes=3, channels=(16,) * 4, zero_init_last=False)
        with torch.no_grad():
            for module in model.modules():
                module.momentum = 1  # The batch norms then scale the values as trained ones would.
            model(torch.randn(8, 3, 64, 64))
            for key, weight in model.named_parameters():
                if key.startswith("layer") and key.endswith(("bn2.weight", "bn3.weight")):
                    weight *= 0.3  # Or rounding would grow with each layer.
            answers.append(model.eval()(inputs).tolist())
        timm.models.save_for_hf(model, Path(folder, name), safe_serialization=True)
    return answers


def timm_pixels(file, configs):
    return [_as_timm_does(each, file).flatten().tolist() for each in configs]


def _as_timm_does(config, file):
    steps = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
    return steps(Image.open(file))


def timm_classes(name, files):
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    inputs = torch.stack([_as_timm_does(model.pretrained_cfg, file) for file in files])
    return _best_five(model(inputs), "LABEL_{}".format)


def picture_classes(name, files):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return _best_five(model(torch.tensor(pixels(name, files))).logits, model.config.id2label.get)


def _best_five(logits, label_of):
    best = logits.softmax(-1).topk(5)
    return [
        [
            {"label": label_of(index), "score": score}
            for index, score in zip(indices, scores, strict=True)
        ]
        for indices, scores in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]


def pixels(name, files):
    kinds = {"resnet": "ConvNext", "vit": "ViT", "dinov2": "Bit"}
    kind = kinds[transformers.AutoConfig.from_pretrained(name).model_type]
    processor = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(name)
    return [processor(Image.open(file))["pixel_values"][0].tolist() for file in files]


def token_ids(name, given):
    """Also saves the tokenizer in the folder."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.save_pretrained(given["folder"])
    return [tokenizer(*texts, truncation=True, max_length=32).input_ids for texts in given["texts"]]


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    calls = json.load(sys.stdin)
    print(json.dumps([globals()[name](*arguments) for name, *arguments in calls], default=float))
