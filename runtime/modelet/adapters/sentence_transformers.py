"""What Sentence Transformers saved with a model, read as that library reads it."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from modelet.adapters.folder import ModelFolder
from modelet.errors import InvalidSignature, listed
from modelet.paths import leaves_folder
from modelet.storage.adapter_files import TRANSFORMER_STEP_FILES

MODULES_FILE = "modules.json"
MODEL_FILE = "config_sentence_transformers.json"

_LIBRARY = "sentence_transformers."


@dataclass(frozen=True)
class Step:
    kind: str
    """The name of its class, with the module too if the class is not the library's."""
    path: str

    def file(self, name: str = "config.json") -> str:
        return str(PurePosixPath(self.path, name))


@dataclass(frozen=True)
class SentenceModel:
    """All is empty for a model that the library did not save."""

    steps: tuple[Step, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    """Those of the whole model."""
    transformer_file: str = TRANSFORMER_STEP_FILES[0]
    transformer: dict[str, Any] = field(default_factory=dict)
    """The settings of its first step."""

    @property
    def kind(self) -> str:
        return str(self.settings.get("model_type", "SentenceTransformer"))

    @property
    def prompts(self) -> dict[str, str]:
        stated = self.settings.get("prompts")
        named = stated.items() if isinstance(stated, dict) else ()
        return {name: str(text or "") for name, text in named}

    def prompt(self, name: str | None) -> str:
        """The one of this name, or else the default one."""
        prompts = object_at(self.settings, "prompts", MODEL_FILE)
        if not name:  # The library takes these two for empty. A user who names one expects more.
            prompts = {"query": "", "document": ""} | prompts
        chosen = name or self.settings.get("default_prompt_name")
        if chosen is None:
            return ""
        if str(chosen) not in prompts:
            asker = "prompt" if name else f"default_prompt_name in {MODEL_FILE}"
            raise InvalidSignature(
                f"{asker} is {chosen!r}, but the model's prompts are {listed(prompts)}. Name one "
                "of those in prompt, or set promptText."
            )
        return str(prompts[chosen] or "")


def read_sentence_model(folder: ModelFolder, *, classifies: bool) -> SentenceModel:
    """A classifier that was trained from an embedder may still have its files, to no effect."""
    model = SentenceModel(_steps(folder), folder.settings(MODEL_FILE))
    if classifies and model.steps and model.kind != "CrossEncoder":
        return SentenceModel()
    first = model.steps[0] if model.steps else Step("Transformer", "")
    for name in (*map(first.file, TRANSFORMER_STEP_FILES), *TRANSFORMER_STEP_FILES):
        if transformer := folder.settings(name):
            return SentenceModel(model.steps, model.settings, name, transformer)
    return model


def object_at(settings: dict[str, Any], key: str, file: str) -> dict[str, Any]:
    """Empty if it is not there."""
    found = settings.get(key) or {}
    if not isinstance(found, dict):
        raise InvalidSignature(f"{key} in {file} must be a JSON object.")
    return found


def _steps(folder: ModelFolder) -> tuple[Step, ...]:
    listing = folder.document(MODULES_FILE) if folder.find(MODULES_FILE) else []
    try:
        steps = tuple(Step(_kind(each["type"]), str(each["path"])) for each in listing)
    except (TypeError, KeyError, AttributeError) as error:
        raise InvalidSignature(
            f"{MODULES_FILE} must list a type and a path for each step."
        ) from error
    if outside := [step.path for step in steps if leaves_folder(step.path)]:
        raise InvalidSignature(f"{MODULES_FILE} names {listed(outside)}, outside its folder.")
    return steps


def _kind(class_path: str) -> str:
    return class_path.rpartition(".")[2] if class_path.startswith(_LIBRARY) else class_path
