"""`pip install` gives a Modelet that needs nothing of the checkout or its environment."""

import re
import shutil
import sys
from importlib.metadata import distributions

import httpx
import pytest
import yaml

from examples.iris.train import train
from tests.support.checkout import copy_of_checkout
from tests.support.commands import run
from tests.support.daemons import Daemons
from tests.support.paths import IRIS, ROOT
from tests.support.waiting import eventually

FLOWERS = [[5.1, 3.5, 1.4, 0.2], [7.0, 3.2, 4.7, 1.4], [6.3, 3.3, 6.0, 2.5]]
PIP = (sys.executable, "-m", "pip")
UV = (sys.executable, "-m", "uv")


def a_wheel(checkout):
    """Made from the source archive, as release tools do it."""
    dist = checkout.parent / "dist"
    run(sys.executable, "-m", "hatchling", "build", "--target=sdist", "-d", dist, cwd=checkout)
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", dist, *dist.glob("*.tar.gz"))
    (wheel,) = dist.glob("*.whl")
    return wheel


def a_git_url(checkout):
    git = ("git", "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--message=Everything", "--no-gpg-sign", "--no-verify")
    return f"git+{checkout.as_uri()}"


def needs_of(commands):
    """The installed package's requirements, but for its extras'."""
    (package,) = distributions(path=list(map(str, commands.parent.glob("lib/*/site-packages"))))
    return [each for each in package.requires if "extra ==" not in each]


@pytest.mark.parametrize("source", [a_wheel, a_git_url])
def test_an_installation_outside_the_checkout_runs_the_example(source, tmp_path, monkeypatch):
    checkout, commands = copy_of_checkout(tmp_path), tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", commands.parent)
    package, target = source(checkout), ("--python", commands / "python")
    run(*PIP, *target, "install", "--no-deps", "--no-compile", package)
    # pip would take a minute over the rest. The pins choose versions only: what is installed is
    # what the package itself declares.
    pins = ROOT / "requirements" / "dev.txt"
    run(*UV, "pip", "install", *target, "--constraint", pins, *needs_of(commands), timeout=900)
    shutil.rmtree(checkout)
    monkeypatch.chdir(shutil.copytree(IRIS, tmp_path / "iris"))

    with Daemons(tmp_path) as daemons:
        daemons.start(commands / "modelet", "serve", "service.yaml", model_uri="model.onnx", port=0)
        log = tmp_path / "modelet.log"
        url = eventually(lambda: re.search(r"Serving at (\S+)", log.read_text()), timeout=120)[1]
        reply = httpx.post(f"{url}:predict", json={"instances": FLOWERS}, timeout=30)
        page = httpx.get(url.replace("/v1/models/iris", "/page/try.js"), timeout=30)
    rendered = run(commands / "modelet-operator", "render", "service.yaml").stdout

    assert page.text == (ROOT / "runtime/modelet/pages/static/try.js").read_text()
    assert any(commands.parent.glob("lib/*/site-packages/modelet/**/avx512.so"))
    labels = [prediction["output_label"] for prediction in reply.json()["predictions"]]
    assert labels == train().predict(FLOWERS).tolist()
    assert {"Deployment", "Service"} <= {each["kind"] for each in yaml.safe_load_all(rendered)}
    shutil.rmtree(commands.parent)
