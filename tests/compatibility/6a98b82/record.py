"""Made the JSON files and cache/ beside it, from resources.yaml and volume/.

It runs only on the release's code, and what it made must never be edited. From the root:

    mkdir -p build/release && git archive 6a98b82 runtime | tar -x -C build/release
    PYTHONPATH=build/release/runtime:. .venv/bin/python tests/compatibility/6a98b82/record.py
"""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from modelet.cli import pod
from modelet.errors import StartupError
from modelet.spec import handoff, read_services
from modelet.spec.model import Model
from modelet.spec.pod_settings import encode_settings
from modelet.spec.revision import canary_revision_of, revision_of
from modelet.storage import obtain, verify
from tests.support.release import RELEASE, VOLUME, running_stores

SERVICES = {each.metadata.name: each for each in read_services(RELEASE / "resources.yaml")}
STARTED = ("plain", "graphs", "adapters", "saved", "wide", "downloads")
DIGESTED = ("half.onnx", "dense", "dense/model.onnx", "dense.tar.gz", "tempered", "saved/7")


def write(name, document):
    (RELEASE / name).write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def revisions(service):
    revision = revision_of(service)
    found = {revision: encode_settings(service, revision)}
    if canary := service.as_canary():
        name = canary_revision_of(canary, stable=revision)
        found[name] = encode_settings(canary, name, canary_of=revision)
    return found


def report(settings, guidance="{}"):
    """The termination message of a pod's init container."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("SETTINGS_FILE", "GUIDANCE_FILE", "TERMINATION_LOG", "STAGING_FOLDER"):
            setattr(handoff, name, Path(folder, name))
        handoff.SOURCE_FOLDER = Path(folder)
        shutil.copytree(VOLUME, Path(folder, "pvc/models"))
        handoff.STAGING_FOLDER.mkdir()
        handoff.SETTINGS_FILE.write_text(settings)
        handoff.GUIDANCE_FILE.write_text(guidance)
        with suppress(StartupError):
            pod.fetch()
        return handoff.TERMINATION_LOG.read_text()


def pods(service):
    ((revision, settings),) = revisions(service).items()
    first = report(settings)
    fetched = handoff.Fetched.decode(first)
    keep = handoff.Kept(revision=revision, contract=fetched.contract)
    share = (
        handoff.CanaryShare(percent=0, host="localhost") if service is SERVICES["plain"] else None
    )
    guidance = handoff.Guidance(pin=fetched.pin, keep=keep, canary=share)
    config = guidance.model_dump_json(by_alias=True)
    later = report(settings, config)
    return {"settings": settings, "firstReport": first, "config": config, "laterReport": later}


def digest(uri):
    model = Model.parse({"uri": uri})
    return verify(obtain(model), model).digest


with running_stores() as (variables, _):
    os.environ.update(variables, MODELET_CACHE_DIR=str(RELEASE / "cache"))
    shutil.rmtree(RELEASE / "cache", ignore_errors=True)
    write("cache.json", {each.uri: digest(each.uri) for each in SERVICES["downloads"].spec.models})

    paths = [str(each) for each in vars(handoff).values() if isinstance(each, PurePosixPath)]
    write("paths.json", paths)
    write("revisions.json", {name: revisions(each) for name, each in SERVICES.items()})
    started = {name: pods(SERVICES[name]) for name in STARTED}
    write("pods.json", started)
    plain, wide = started["plain"], started["wide"]
    failures = {
        "PinLost": report(plain["settings"], wide["config"]),
        "ModelNotFound": report(plain["settings"].replace("pvc://models/half", "hf://team/none")),
    }
    write("failures.json", failures)

with tempfile.TemporaryDirectory() as os.environ["MODELET_CACHE_DIR"]:
    write("digests.json", {name: digest(str(VOLUME / name)) for name in DIGESTED})
