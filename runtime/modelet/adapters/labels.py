"""The names of a model's classes: from the spec, the model itself or its folder."""

from modelet.adapters import transformers_config
from modelet.adapters.folder import ModelFolder
from modelet.errors import InvalidSignature, listed
from modelet.spec.adapter import ClassificationOutput, TokenClassificationOutput


def resolve_labels(
    settings: ClassificationOutput | TokenClassificationOutput,
    folder: ModelFolder,
    stored: tuple[str, ...] | None,
) -> tuple[str, ...]:
    file = settings.labels_file
    if declared := folder.labels(file) if file else tuple(settings.labels or ()):
        # Other names are a translation. The same ones in another order are a retrained model's.
        if stored and stored != declared and sorted(stored) == sorted(declared):
            raise InvalidSignature(
                f"the model has these labels in another order: {listed(stored)}. Remove yours, or "
                "put them in that order."
            )
        return declared
    if stored is not None:
        return stored
    if folder.settings(transformers_config.FILE).get("id2label"):
        raise InvalidSignature(
            "id2label in config.json must number its labels from 0, with no gap. Correct it, or "
            "set labels or labelsFile."
        )
    raise InvalidSignature(
        "the model's folder has no config.json with id2label. Set labels or labelsFile."
    )
