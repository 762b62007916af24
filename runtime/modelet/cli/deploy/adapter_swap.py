"""What becomes of a service's adapter when its model is replaced.

`init` and `deploy` write out a model's labels and pooling, which the next model may not share.
"""

from collections.abc import Iterator
from copy import deepcopy

from modelet.adapters.folder import ModelFolder
from modelet.adapters.sentence_transformers import read_sentence_model
from modelet.cli.deploy.kubectl import Manifest, say
from modelet.cli.description import Description
from modelet.errors import InvalidSignature, InvalidSpec
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

# These are the owner's choice, whatever the model's files suggest.
_PROMPTS = ("prompt", "promptText")
_PREFERENCES = ("truncate", "topK", "aggregation", *_PROMPTS)
# These name something in the folder of whichever model is served.
_REFERENCES = ("entrypoint", "labelsFile", "tokenizerFile")


def model_settings(adapter: Manifest) -> dict[str, object]:
    """By path, the settings that hold only for the model that they were written for."""
    return {
        path: value
        for path, value in _flattened(adapter).items()
        if value != {} and _field(path) not in (*_PREFERENCES, *_REFERENCES)
    }


def require_agreement(settings: dict[str, object], catalog: Catalog | None) -> None:
    """`catalog` has the new model with its detected adapter, or is None if it was not loaded."""
    unverified = f"The service's adapter has settings for its present model ({', '.join(settings)})"
    if catalog is None:
        raise InvalidSpec(
            f"{unverified}, and the new model was not loaded here. Pass --keep-adapter if they "
            "hold for it too."
        )
    embeds = any(path.startswith("adapter.output.embedding.") for path in settings)
    for model in catalog.versions():
        # Labels or a picture's size are often written by hand, for files that state none.
        output = model.adapter.spec.output if model.adapter else None
        if model.adapter_hint or (embeds and not (output and output.embedding)):
            cause = model.adapter_hint or "They describe no embedding."
            raise InvalidSpec(
                f"{unverified}, and the new model's files do not confirm them. {cause} Pass "
                "--keep-adapter if they hold for it too, or --replace-adapter to drop them."
            )
        if conflicts := list(_conflicts(settings, model)):
            raise InvalidSpec(
                f"The service's adapter contradicts the new model's files: {'; '.join(conflicts)}. "
                "Pass --replace-adapter to follow the files, or --keep-adapter to overrule them."
            )


def replacement(old: Manifest, detected: Description) -> Manifest:
    """The detected adapter with the owner's preferences, or an empty one. Says what changes."""
    new: Manifest = deepcopy(detected.model.get("adapter", {}))
    has_same_output = old.get("output", {}).keys() == new.get("output", {}).keys()
    for side, kinds in new.items():
        for kind, fields in kinds.items():
            owners = old.get(side, {}).get(kind, {})
            fields |= {key: owners[key] for key in _PREFERENCES if key in owners}
            if not has_same_output or not _has_prompt(detected.catalog, fields.get("prompt")):
                for key in _PROMPTS:
                    fields.pop(key, None)
    for note in detected.notes:
        say(f"Note: {note}")
    if changes := list(_changes(_flattened(old), _flattened(new))):
        say(f"The adapter changes: {'; '.join(changes)}.")
    return new


def _conflicts(settings: dict[str, object], model: ServedModel) -> Iterator[str]:
    if model.adapter is None:
        return
    stated = _flattened(model.adapter.spec.as_written())
    output = model.adapter.spec.output
    kind = next(iter(output.as_written())) if output else None
    meaning = _flattened({"output": {kind: model.adapter.bound.meaning}})
    for path, value in settings.items():
        if stated.get(path, value) != value:
            yield f"{path} is {value!r:.100}, but they say {stated[path]!r:.100}"
        elif path in meaning and path not in stated:
            # No value of the field gives what the files state, such as a weighted mean.
            outcome = ", ".join(f"{_field(key)} {each}" for key, each in meaning.items())
            yield f"{path} is {value!r}, but must be unset to give what they say ({outcome})"


def _has_prompt(catalog: Catalog | None, name: str | None) -> bool:
    try:
        for model in catalog.versions() if catalog and name else ():
            read_sentence_model(ModelFolder(model.files), classifies=False).prompt(name)
    except InvalidSignature:
        return False
    return True


def _changes(old: dict[str, object], new: dict[str, object]) -> Iterator[str]:
    def shown(value: object) -> str:
        return "unset" if value is None else f"{value!r:.100}"

    for path in old | new:
        # A kind that only gains or loses its settings is named by those.
        is_implied = any(each.startswith(f"{path}.") for each in old | new)
        if old.get(path) != new.get(path) and not is_implied:
            yield f"{path} was {shown(old.get(path))}, and is now {shown(new.get(path))}"


def _flattened(fields: Manifest, path: str = "adapter") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in fields.items():
        here = f"{path}.{key}"
        flat |= _flattened(value, here) if value and isinstance(value, dict) else {here: value}
    return flat


def _field(path: str) -> str:
    return path.rpartition(".")[2]
