"""The settings that ride in a pod template, so that an old pod restarts with its old ones."""

import json

from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.inference import Inference
from modelet.spec.uri import HttpUri
from modelet_operator.kube.kinds import Manifest

_MAX_SHOWN_URI = 512


def model_names_in(template: Manifest) -> list[str]:
    settings = _settings_in(template)
    return [model.get("name", settings["name"]) for model in settings["models"]]


def uris_in(template: Manifest) -> list[str]:
    """As `Spec.uris`."""
    settings = _settings_in(template)
    models = settings["models"]
    located = (*models, *(each.get("replay") for each in models), settings.get("capture"))
    return [each["uri"] for each in located if each]


def has_replay(template: Manifest) -> bool:
    return any("replay" in each for each in _settings_in(template)["models"])


def shown_uris_in(template: Manifest) -> list[str]:
    """For status and Events. A URL's login and query may be secrets."""
    written = (model["uri"] for model in _settings_in(template)["models"])
    uris = (str(HttpUri(uri)) if uri.startswith("http") else uri for uri in written)
    return [uri if len(uri) <= _MAX_SHOWN_URI else f"{uri[:_MAX_SHOWN_URI]}..." for uri in uris]


def has_packages(template: Manifest) -> bool:
    return "packages" in _settings_in(template)


def has_gpu(template: Manifest) -> bool:
    return "gpu" in _settings_in(template)


def has_tls(template: Manifest) -> bool:
    return "tls" in _settings_in(template)


def longest_timeout(template: Manifest) -> float:
    default = Inference.parse({}).timeout_seconds
    models = _settings_in(template)["models"]
    return float(max(each.get("inference", {}).get("timeoutSeconds", default) for each in models))


def tokens_secret(template: Manifest) -> str | None:
    auth = _settings_in(template).get("auth")
    return auth["bearerTokens"]["secretName"] if auth else None


def exposed_at(template: Manifest) -> str | None:
    return _settings_in(template).get("exposedAt")


def canary_of(template: Manifest) -> str | None:
    return _settings_in(template).get("canaryOf")


def _settings_in(template: Manifest) -> Manifest:
    """Read without PodSettings, which would refuse what a newer operator wrote."""
    settings: Manifest = json.loads(template["metadata"]["annotations"][SETTINGS_ANNOTATION])
    return settings
