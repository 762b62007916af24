"""What Sentence Transformers saved with a model, read as that library reads it."""

from dataclasses import dataclass, field
from typing import Any

from modelet.adapters.folder import ModelFolder
from modelet.errors import InvalidSignature, listed
from modelet.sentence_steps import (
    MODEL_FILE,
    MODULES_FILE,
    TRANSFORMER_STEP_FILES,
    Step,
    parse_steps,
)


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
    listing = folder.document(MODULES_FILE) if folder.find(MODULES_FILE) else []
    model = SentenceModel(parse_steps(listing), folder.settings(MODEL_FILE))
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
