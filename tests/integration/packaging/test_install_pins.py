"""requirements/ agrees with pyproject.toml. When one of these fails, run `make lock`."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
GROUPS = PYPROJECT["dependency-groups"]
DECLARED = [Requirement(line) for line in PYPROJECT["project"]["dependencies"]]
EXTRAS = {
    name: [Requirement(line) for line in lines]
    for name, lines in PYPROJECT["project"]["optional-dependencies"].items()
}
IMAGES = ["operator", "runtime-cpu", "runtime-cuda", "runtime-tabular", "runtime-tensorflow"]
BENCHMARK = ["bench", *(name for name in GROUPS if name.startswith("peer-"))]


def names(requirements):
    return {canonicalize_name(requirement.name) for requirement in requirements}


def group(name):
    for entry in GROUPS[name]:
        yield from (
            group(entry["include-group"]) if isinstance(entry, dict) else [Requirement(entry)]
        )


def pins(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return [Requirement(line) for line in lines]


def versions(name, package):
    pinned = (pin for pin in pins(name) if pin.name == canonicalize_name(package))
    return {specifier.version for pin in pinned for specifier in pin.specifier}


def test_the_images_between_them_take_every_dependency_of_the_package_and_of_tracing():
    assert names(group("operator")) | names(group("runtime-cpu")) == names(
        DECLARED + EXTRAS["tracing"]
    )


@pytest.mark.parametrize("extra", ["tabular", "tensorflow"])
def test_a_formats_image_is_the_cpu_image_with_its_extra(extra):
    assert names(group(f"runtime-{extra}")) == names(group("runtime-cpu")) | names(EXTRAS[extra])


@pytest.mark.parametrize("name", [*IMAGES, *BENCHMARK, "build", "clients", "dev"])
def test_everything_in_a_group_is_pinned_by_version_alone(name):
    assert names(group(name)) <= names(pins(name))
    for pin in pins(name):
        assert [specifier.operator for specifier in pin.specifier] == ["=="], pin


@pytest.mark.parametrize(
    "requirement", DECLARED + EXTRAS["tabular"] + EXTRAS["tensorflow"], ids=str
)
def test_the_pinned_version_is_one_that_the_package_accepts(requirement):
    pinned = versions("dev", requirement.name)

    assert pinned
    assert set(requirement.specifier.filter(pinned)) == pinned


@pytest.mark.parametrize("image", IMAGES)
def test_an_image_ships_the_versions_that_are_tested(image):
    for package in names(pins(image)) & names(pins("dev")):
        assert versions(image, package) == versions("dev", package), package


def test_the_cuda_image_has_the_gpu_build_of_the_tested_onnxruntime_and_no_other():
    assert versions("runtime-cuda", "onnxruntime-gpu") == versions("dev", "onnxruntime")
    assert "onnxruntime" not in names(pins("runtime-cuda"))
