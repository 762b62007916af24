"""What to do with a Hugging Face model that Modelet cannot build."""

# `make examples` follows these two.
OTHER_ARCHITECTURES = (
    "Any model that Transformers runs can be served as a Python model (--entrypoint, with "
    "--package transformers --package torch), or exported with `torch.onnx.export`. The manual has "
    "an example of each, in docs/models/hugging-face.md."
)
PICKLED_WEIGHTS = (
    "If a Hugging Face model has its weights only in pytorch_model.bin, load it with its library, "
    'call `save_pretrained("FOLDER")` on the model and on its tokenizer or processor, and serve '
    "that folder, which has safetensors."
)

PEFT_ADAPTER = (
    "Load the PEFT adapter onto its base model, call `merge_and_unload()`, and serve the folder "
    "that `save_pretrained` then writes."
)
