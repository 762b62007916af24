"""hf://: one commit of a model on Hugging Face, and of that only the files that are needed.

The Hub's own library finds the token. The requests are ours, so that they share the retries, the
CA bundle and the cache of every other store, and so that none of them is telemetry.
"""

import logging
import os
import posixpath
import re
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from huggingface_hub import get_token

from modelet.errors import AccessDenied, FetchFailed, ModelNotFound, StartupError, listed
from modelet.formats import (
    fallbacks,
    format_of_name,
    hub_paths,
    is_model,
    is_weights,
    markers,
    may_be_translated_file,
    side_files,
    usual_companions,
)
from modelet.formats.listing import is_visible
from modelet.formats.unsupported import explain_repository, is_other_weights
from modelet.spec.model import Model
from modelet.spec.uri import HubUri
from modelet.storage.adapter_files import (
    UNDIGESTED_FOLDER,
    is_adapter_file,
    is_digested,
    is_of_sentence_transformers,
    is_superseded,
)
from modelet.storage.cache import Cache
from modelet.storage.files import likeliest_tables
from modelet.storage.layout import refuse_escapes
from modelet.storage.remote import Locator, RemoteFile
from modelet.storage.stores.http_client import HttpClient, status_of

logger = logging.getLogger(__name__)

_WHERE_TOKENS_GO = "HF_TOKEN, which in a cluster is a key of the Secret in spec.storage.secretName"

_REPOSITORY = re.compile(r"\w[-.\w]*/\w[-.\w]*", re.ASCII)
_PICKLES = (".pkl", ".pickle", ".joblib")
_RETRAINED = ("finetune", "adapter", "merge")


class _Token(httpx.Auth):
    def __init__(self, token: str) -> None:
        self._token = token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request


@dataclass(frozen=True)
class _Commit:
    sha: str
    files: dict[str, RemoteFile]
    card: dict[str, Any]
    architectures: object


def fetch(source: HubUri, spec: Model, cache: Cache, locator: Locator) -> Path:
    uri, token = str(source), get_token()
    refusal = partial(_refusal, has_token=bool(token))
    with closing(HttpClient(refusal, auth=_Token(token) if token else None)) as client:
        commit = _list(client, source, locator.get("commit"))
        remote = commit.files
        if spec.entrypoint:  # Its code may read any of them.
            wanted = {name: remote[name] for name in remote if is_visible(name)}
            refuse_escapes(wanted, uri)
            locator["commit"] = commit.sha
            return cache.linked(cache.files(wanted, uri=uri))
        model = choose_model(remote, spec, source)
        wanted = {place: remote[name] for place, name in needed_files(remote, model, spec).items()}
        refuse_escapes(wanted, uri)
        folder, translation = posixpath.dirname(model), format_of_name(model).translation
        if translation and translation.settings:
            settings = posixpath.join(folder, translation.settings)
            if settings in remote:
                translation.refuse_early(cache.files({"": remote[settings]}, uri=uri)[""])
        files = cache.files(wanted, uri=uri)
        beside = side_files(files[model], uri=uri, name=model)
        weights = [posixpath.join(folder, name) for name in beside]
        if missing := [name for name in weights if name not in remote]:
            raise ModelNotFound(
                f"{model} keeps its weights in {listed(missing)}, which {uri} does not hold. "
                "Choose another file with spec.model.file, or another revision."
            )
        usual = (posixpath.join(folder, name) for name in usual_companions(files[model], model))
        weights += [name for name in usual if name in remote]
        files |= cache.files({name: remote[name] for name in weights}, uri=f"the weights of {uri}")
        if "commit" in locator:  # A later pod goes by the first one, even where that took nothing.
            original = locator.get("baseModel")
        else:
            original = original_of(commit.card, remote, posixpath.join(folder, ""))
        if original:
            files = _settings_of(client, HubUri(original), commit, cache, locator) | files
    locator["commit"] = commit.sha
    return cache.linked(files)


def _settings_of(
    client: HttpClient, original: HubUri, copy: _Commit, cache: Cache, locator: Locator
) -> dict[str, Path]:
    try:
        commit = _list(client, original, locator.get("baseCommit"))
        if commit.architectures != copy.architectures:
            return {}  # It was trained further, for another task.
        wanted = {
            f"{UNDIGESTED_FOLDER}/{name}": file
            for name, file in commit.files.items()
            if is_of_sentence_transformers(name)
        }
        files = cache.files(wanted, uri=f"the settings of {original}")
    except (ModelNotFound, AccessDenied) as error:
        if "baseCommit" in locator:
            raise
        # The copy is whole without them, and an adapter then asks for what it lacks.
        logger.warning("The settings of the model's base_model cannot be read. %s", error)
        return {}
    if files:
        locator.update(baseModel=original.repository, baseCommit=commit.sha)
    return files


def _list(client: HttpClient, source: HubUri, pinned: str | None) -> _Commit:
    uri, repository = str(source), source.repository
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").strip().rstrip("/")
    api = f"{hub}/api/models/{repository}"
    revision = quote(pinned or source.revision or "main", safe="")

    def remote(entry: dict[str, Any], commit: str) -> RemoteFile:
        # Only a file in Git LFS has a SHA-256, and that is masked until a gate has been passed.
        sha256 = (entry.get("lfs") or {}).get("oid", "").strip("*")
        return client.known_file(
            f"{hub}/{repository}/resolve/{commit}/{quote(entry['path'])}",
            f"{entry['path']} of {uri}",
            identity=f"{hub} {sha256 or entry['oid']}",
            size=entry["size"],
            digest=f"sha256:{sha256}" if sha256 else None,
        )

    try:
        about = client.get(f"{api}/revision/{revision}", uri).json()
        commit, card = about["sha"], dict(about.get("cardData") or {})
        architectures = dict(about.get("config") or {}).get("architectures")
        entries = _pages(client, f"{api}/tree/{commit}?recursive=true", uri)
        files = {each["path"]: remote(each, commit) for each in entries if each["type"] == "file"}
    except (ValueError, LookupError, TypeError):
        raise FetchFailed(
            f"The answer about {uri} is not Hugging Face's. Check HF_ENDPOINT, and any proxy."
        ) from None
    logger.info("%s is at the commit %s.", uri, commit)
    return _Commit(commit, files, card, architectures)


def _pages(client: HttpClient, first: str, uri: str) -> Iterator[dict[str, Any]]:
    url: str | None = first
    while url:
        page = client.get(url, uri)
        yield from page.json()
        url = page.links.get("next", {}).get("url")


def _refusal(response: httpx.Response, uri: str, *, has_token: bool) -> StartupError | None:
    status, code = response.status_code, response.headers.get("X-Error-Code")
    if code == "GatedRepo":
        return AccessDenied(
            f"{uri} is gated. Accept its terms on Hugging Face, and put that account's token in "
            f"{_WHERE_TOKENS_GO}."
        )
    if code == "RevisionNotFound":
        return ModelNotFound(f"{uri} does not exist. Check the branch, tag or commit.")
    # To a stranger, the Hub does not say whether a repository exists.
    if status == 404 or code == "RepoNotFound" or (status == 401 and not has_token):
        return ModelNotFound(
            f"{uri} does not exist, or is private. Check its name. A private model needs a token "
            f"that may read it in {_WHERE_TOKENS_GO}."
        )
    if status in (401, 403):
        return AccessDenied(
            f"Hugging Face refused access to {uri} ({status_of(response)}). Put a valid token that "
            f"may read it in {_WHERE_TOKENS_GO}."
        )
    return None


def choose_model(names: Collection[str], spec: Model, source: HubUri) -> str:
    """The model's file, or its marker."""
    models = sorted(name for name in names if is_model(name) and is_visible(name))
    if not models:
        # Beside a network's weights, a pickle is its optimiser or its settings.
        is_network = any(map(is_other_weights, names))
        visible = (name for name in names if is_visible(name))
        models = likeliest_tables([n for n in visible if not (is_network and n.endswith(_PICKLES))])
    built = fallbacks(names)
    # Beside config.json, such files are a tokenizer, or the weights of a Transformers model.
    if not (models or built or "config.json" in names):
        built = sorted(filter(may_be_translated_file, names))
    if spec.file:
        file = posixpath.normpath(spec.file)
        candidates = [file, *(f"{file}/{each}" for each in markers())]
    else:
        found = models or built
        candidates = [*hub_paths(), *(found if len(found) == 1 else ())]
    if chosen := next((name for name in candidates if name in names), None):
        return chosen
    if models := models + built:
        fault = f"has no file {spec.file!r}" if spec.file else "holds several models"
        raise ModelNotFound(
            f"{source} {fault}. Set --file or spec.model.file to one of {listed(models)}."
        )
    raise ModelNotFound(f"{source} {explain_repository(names)}")


def needed_files(names: Collection[str], model: str, spec: Model) -> dict[str, str]:
    """By their places in the model's folder. Most repositories hold many copies of the weights.

    Side files are left to the model itself to name.
    """
    beside = model.removesuffix(posixpath.basename(model))
    named = {model, *map(posixpath.normpath, spec.named_files)}
    runs_python = bool(spec.adapter and spec.adapter.runs_python)
    found, within_reach = format_of_name(model), {name.removeprefix(beside) for name in names}

    def is_needed(name: str) -> bool:
        local = name.removeprefix(beside)
        is_part = name.startswith(beside) and found.is_part(local)
        return (
            name in named
            or is_digested(local)
            or (is_part and not is_superseded(local, within_reach))
            or (
                runs_python
                and is_visible(name)
                and not (is_weights(name) or is_other_weights(name))
            )
        )

    needed = {name: name for name in sorted(names) if is_needed(name)}
    for name in sorted(set(names) - needed.keys()):
        local = name.removeprefix(beside)
        if is_adapter_file(local) and not is_superseded(local, within_reach):
            needed[f"{name.removesuffix(local)}{UNDIGESTED_FOLDER}/{local}"] = name
    return needed


def original_of(card: Mapping[str, Any], names: Collection[str], beside: str) -> str | None:
    """The repository that this one is a copy of, if it is of a text model and needs its files.

    A copy mostly lacks the files that say how its original embeds a text. A model that was trained
    further names a `base_model` too, but may pool in another way.
    """

    def has(file: str) -> bool:
        return file in names or beside + file in names

    named = card.get("base_model")
    if isinstance(named, list) and len(named) == 1:
        (named,) = named
    is_retrained = card.get("base_model_relation") in _RETRAINED
    is_copy = not (is_retrained or any(map(is_other_weights, names)))
    if not is_copy or has("modules.json") or not has("tokenizer.json"):
        return None
    return named if isinstance(named, str) and _REPOSITORY.fullmatch(named) else None
