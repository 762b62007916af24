"""`make install` on kind and minikube, which need a container engine that tests do not have.

kubectl, helm and the API server are real. docker, kind and minikube are stand-ins, so this shows
what they are asked to do, not that they do it. The end-to-end tests cover REGISTRY for real.
"""

import os
import re
import shutil

import pytest

from tests.support.checkout import copy_of_checkout
from tests.support.cluster import Cluster
from tests.support.tools import tool

# An archive holds the name of its image, and a loader notes its arguments with that in its place.
DOCKER = """#!/bin/sh
case $1 in
  build)
    while [ "$1" != --iidfile ]; do shift; done
    echo "sha256:$(echo "$2" | cksum | tr -d ' ')" >"$2" ;;
  save) echo "$4" >"$3" ;;
esac
"""
LOADER = """#!/bin/sh
echo "${0##*/} $1 $2 $(cat "$3") $4 $5" >>"${0%/*}/loaded"
"""


@pytest.fixture
def make_install(control_plane, tmp_path):
    checkout = copy_of_checkout(tmp_path)
    for name, script in {"docker": DOCKER, "kind": LOADER, "minikube": LOADER}.items():
        (tmp_path / name).touch(mode=0o755)
        (tmp_path / name).write_text(script)
    path = (tmp_path, tool("kubectl").parent, tool("helm").parent, os.environ["PATH"])
    cluster = Cluster(shutil.copy(control_plane.kubeconfig, tmp_path / "kubeconfig"))

    def make_install(context, *variables):
        cluster.kubectl("config", "rename-context", "test", context)
        defaults = ("ENGINE=docker", "IMAGES=", "REGISTRY=", "HELM_FLAGS=--dry-run=client")
        env = {"PATH": os.pathsep.join(map(str, path))}
        command = ("make", "-C", checkout, "install", *defaults, *variables)
        return cluster.run(*command, env=env, check=False)

    return make_install


@pytest.mark.parametrize(
    ("context", "command"),
    [
        ("kind-dev", "kind load image-archive {} --name dev"),
        ("minikube", "minikube image load {} --profile minikube"),
    ],
)
def test_a_local_cluster_is_given_the_images_that_the_chart_will_run(
    make_install, tmp_path, context, command
):
    result = make_install(context)

    assert result.returncode == 0, result.stderr
    operator = re.search(r'image: "(\S+/operator:\S+)"', result.stdout)[1]
    cpu, tensorflow, tabular = re.findall(
        r"--(?:cpu|tensorflow|tabular)-image=(\S+)", result.stdout
    )
    loaded = (tmp_path / "loaded").read_text().splitlines()
    assert loaded == [command.format(image) for image in (operator, cpu, tabular, tensorflow)]


@pytest.mark.parametrize(
    ("variable", "advice"),
    [("REGISTRY=", "make install REGISTRY="), ("REGISTRY=ml", "must start with a host")],
)
def test_any_other_cluster_needs_a_registry_before_anything_is_built(
    make_install, tmp_path, variable, advice
):
    result = make_install("production", variable)

    assert result.returncode != 0
    assert advice in result.stderr
    assert not (tmp_path / "checkout" / "build").exists()
