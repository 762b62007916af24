"""The original libraries' answers. It runs in their own environment, and prints JSON."""

import json
import sys

import torch
import transformers
from PIL import Image
from sentence_transformers import CrossEncoder, SentenceTransformer


def embeddings(name, texts):
    return SentenceTransformer(name).encode(texts).tolist()


def embeddings_of_each(folders, texts):
    return [embeddings(folder, texts) for folder in folders]


def rerank(name, given):
    """Saves the model as the library does now, and exports it beside that."""
    model = CrossEncoder(name, activation_fn=getattr(torch.nn, given["activation"])())
    model.save_pretrained(given["folder"])
    sample = dict(model.tokenizer(["a", "b c"], ["d", "e"], padding=True, return_tensors="pt"))
    torch.onnx.export(
        model.transformers_model.eval(),
        kwargs=sample,
        f=f"{given['folder']}/model.onnx",
        output_names=["logits"],
        dynamic_shapes={key: {0: "rows", 1: "tokens"} for key in sample},
        verbose=False,
    )
    return CrossEncoder(given["folder"]).predict(given["pairs"]).tolist()


def clip_pixels(folder, files):
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
    images = transformers.CLIPImageProcessorPil(size=40, crop_size=32)
    transformers.CLIPProcessor(images, tokenizer).save_pretrained(folder)
    return [images(Image.open(file))["pixel_values"][0].tolist() for file in files]


def token_ids_of_each(folders, texts):
    return [transformers.AutoTokenizer.from_pretrained(each)(texts).input_ids for each in folders]


def sentiments(name, texts):
    return transformers.pipeline("text-classification", name)(texts, top_k=None)


def picture_classes(name, files):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    with torch.no_grad():
        best = model(torch.tensor(pixels(name, files))).logits.softmax(-1).topk(5)
    return [
        [
            {"label": model.config.id2label[index], "score": score}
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
    function, name, given = json.load(sys.stdin)
    print(json.dumps(globals()[function](name, given)))
