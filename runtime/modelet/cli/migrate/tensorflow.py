"""TensorFlow Serving's model config, as an InferenceService."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor import Descriptor

from modelet.cli.migrate.draft import Draft
from modelet.cli.names import require_resource_name, resource_name
from modelet.cli.tensorflow_server.configs import version_settings
from modelet.errors import InvalidSpec, listed, prefixed
from modelet.protos import message

_SUFFIXES = (".config", ".conf", ".cfg", ".pbtxt")
_START = re.compile(
    rb"(\xef\xbb\xbf)?(\s|#[^\r\n]*[\r\n])*(model_config_list|custom_model_config)\b"
)
_PORTS = {"httpPort": 8501, "grpcPort": 8500}
_TENSORFLOW_TYPE = 1


def is_model_config(content: bytes, file: Path) -> bool:
    return bool(_START.match(content)) or file.suffix.lower() in _SUFFIXES


def translate(content: bytes, origin: str, *, name: str | None, stem: str) -> Draft:
    config = message("tensorflow.serving.ModelServerConfig")()
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        text_format.Parse(text, config, allow_unknown_field=True)
    except UnicodeError as error:
        raise InvalidSpec(f"{origin} is not UTF-8 text. Save the file as UTF-8.") from error
    except text_format.ParseError as error:
        raise InvalidSpec(f"{origin} is not a model config in text format: {error}") from error
    entries = list(config.model_config_list.config)
    if not entries:
        raise InvalidSpec(f"{origin} has no model_config_list with a config in it.")

    models = list(map(_model, entries))
    spec = {"model": models[0]} if len(models) == 1 else {"models": models}
    wanted = entries[0].name if len(entries) == 1 else stem
    name = require_resource_name(name) if name else resource_name(wanted)
    with prefixed(f"{origin}, in an InferenceService's terms: ", InvalidSpec):
        draft = Draft(name, spec | {"service": _PORTS})
    for index, entry in enumerate(entries):
        draft.omissions += _omissions(entry, f"model_config_list.config[{index}]")
    unknown = _unknown_fields(text, config.DESCRIPTOR)
    draft.omissions += [(path, "Modelet has no such setting.") for path in unknown]
    if local := [entry.base_path for entry in entries if "://" not in entry.base_path]:
        draft.tasks.append(
            f"A pod must have the folders {listed(local)}. Mount them with spec.pod.volumes and "
            "volumeMounts, or change each uri to pvc://CLAIM/PATH or to a bucket."
        )
    return draft


def _model(entry: Any) -> dict[str, Any]:
    local = "://" not in entry.base_path
    if local and not entry.base_path.startswith("/"):
        raise InvalidSpec(f"The base_path of model {entry.name!r} must be absolute, or a URI.")
    versions = {key: value for key, value in version_settings(entry).items() if value}
    return {
        "name": entry.name,
        "uri": Path(entry.base_path).as_uri() if local else entry.base_path,
        "format": "SavedModel",
        # TensorFlow Serving polls each second unless a flag says otherwise. A bucket bills for it.
        "versions": versions | {"pollSeconds": 1 if local else 60},
    }


def _omissions(entry: Any, path: str) -> Iterator[tuple[str, str]]:
    if entry.HasField("logging_config"):
        yield (
            f"{path}.logging_config",
            "Set spec.capture to record requests in a bucket or a claim.",
        )
    if entry.model_platform not in ("", "tensorflow"):
        yield f"{path}.model_platform", "The model is taken for a SavedModel."
    if entry.model_type > _TENSORFLOW_TYPE:
        yield f"{path}.model_type", "The model is taken for a SavedModel."


def _unknown_fields(text: str, root: Descriptor) -> list[str]:
    """The parser either stops at the first of them or passes over all without a word."""
    tokens = text_format.Tokenizer(text.splitlines())
    # For each open message: its type if we know it, and the field that was last named in it.
    types: list[Any] = [root]
    names, unknown = [""], []
    while not tokens.AtEnd():
        token = tokens.token
        tokens.NextToken()
        known = types[-1].fields_by_name if types[-1] else None
        if token in ("{", "<"):
            types.append(known[names[-1]].message_type if known and names[-1] in known else None)
            names.append("")
        elif token in ("}", ">"):
            del types[-1], names[-1]
        elif token.isidentifier() and tokens.token in (":", "{", "<", "["):
            names[-1] = token
            if known is not None and token not in known:
                unknown.append(".".join(names))
    return list(dict.fromkeys(unknown))
