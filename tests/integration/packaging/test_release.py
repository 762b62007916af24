"""The workflow and its scripts, as far as they run with no GitHub, registry or container engine."""

import os
import re
import shutil
import sys
import tomllib
import zipfile

import pytest
import yaml

from tests.support.chart import MONITORED, images
from tests.support.commands import run
from tests.support.paths import ROOT
from tests.support.server import MODELET
from tests.support.tools import tool

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
WORKFLOW = ROOT / ".github/workflows/ci.yaml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]
REGISTRY = "registry.example.com/acme"

# It notes its arguments. As docker, it runs an image's command from this environment.
STAND_IN = f"""#!/usr/bin/env bash
echo "${{0##*/}} $*" >>"${{0%/*}}/calls"
case $1 in
  image) echo "$ARCHITECTURE" ;;
  run)
    [[ -z $IS_BROKEN ]] || exit 1
    [[ -n $IS_TRIED ]] || exit 0
    [[ $* == *"--entrypoint modelet "* ]] && program={MODELET} || program={MODELET}-operator
    while [[ $1 != localhost/* ]]; do shift; done
    shift
    exec "$program" "${{@//\\/iris/examples/iris}}" ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    """What the scripts read, but for the packages."""
    for folder in ("scripts", "charts", "examples/iris"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


@pytest.fixture
def script(checkout):
    """Runs one with stand-ins for docker, helm and gh, and gives all the calls so far."""
    programs = checkout / "bin"
    programs.mkdir()
    for name in ("docker", "helm", "gh"):
        (programs / name).touch(mode=0o755)
        (programs / name).write_text(STAND_IN)
    path = os.pathsep.join([str(programs), os.environ["PATH"]])

    def script(name, *arguments, check=True, **variables):
        env = {**os.environ, "PATH": path, "REGISTRY": REGISTRY, **variables}
        run(checkout / "scripts" / name, *arguments, env=env, check=check)
        return (programs / "calls").read_text()

    return script


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    path = os.pathsep.join([str(tool("helm").parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PYTHON": sys.executable, "REGISTRY": REGISTRY}
    run(ROOT / "scripts/package", folder, env=env)
    return folder


def test_the_workflows_pass_actionlint():
    workflows = WORKFLOW.parent.glob("*.yaml")

    run(tool("actionlint"), f"-shellcheck={tool('shellcheck')}", *workflows, cwd=ROOT)


def test_the_jobs_between_them_run_every_part_of_ci():
    every = re.search(r"\|\| set -- (.*)", (ROOT / ".ci/run").read_text())[1]

    assert JOBS["test"]["strategy"]["matrix"]["part"] == every.split()


def test_the_scripts_pass_shellcheck():
    scripts = (path for path in (ROOT / "scripts").iterdir() if path.is_file() and not path.suffix)

    run(tool("shellcheck"), ROOT / ".ci/run", *scripts)


def test_only_a_tested_tag_of_the_right_version_reaches_a_job_that_may_write():
    writers = {name for name, job in JOBS.items() if "write" in job.get("permissions", {}).values()}

    assert yaml.safe_load(WORKFLOW.read_text())["permissions"] == {"contents": "read"}
    assert writers == {"images", "publish"}
    assert JOBS["images"]["if"] == "github.ref_type == 'tag'"
    assert {"version", "test"} <= set(JOBS["images"]["needs"])
    assert "images" in JOBS["publish"]["needs"]
    assert "if" not in JOBS["publish"]
    steps = [step.get("run") for step in JOBS["version"]["steps"]]
    assert 'scripts/check-version "$GITHUB_REF_NAME"' in steps


def test_the_tag_of_the_projects_version_is_accepted():
    assert run(ROOT / "scripts/check-version", f"v{VERSION}").stdout == f"{VERSION}\n"


@pytest.mark.parametrize("tag", [VERSION, f"v{VERSION}-rc1", "v999.0.0", "v*", ""])
def test_any_other_tag_is_refused(tag):
    result = run(ROOT / "scripts/check-version", tag, check=False)

    assert result.returncode == 1
    assert f"Tag v{VERSION}," in result.stderr


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("charts/modelet/Chart.yaml", "version: 999.0.0", "has version 999.0.0"),
        ("charts/modelet/Chart.yaml", "appVersion: 999.0.0", "has appVersion 999.0.0"),
        ("pyproject.toml", 'version = "1.0.0rc1"', "three numbers"),
    ],
)
def test_a_version_that_not_all_parts_have_is_refused(checkout, file, line, complaint):
    path = checkout / file
    path.write_text(re.sub(rf"(?m)^{line.split()[0]} .*", line, path.read_text()))

    result = run(checkout / "scripts/check-version", check=False)

    assert result.returncode == 1
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("platform", "kernels"), [("any", set()), ("manylinux_2_28_x86_64", {"avx512.so"})]
)
def test_each_wheel_has_the_version_both_packages_and_its_kernels(dist, platform, kernels):
    with zipfile.ZipFile(dist / f"modelet-{VERSION}-py3-none-{platform}.whl") as wheel:
        names = wheel.namelist()

    folders = {name.partition("/")[0] for name in names}
    assert folders == {"modelet", "modelet_operator", f"modelet-{VERSION}.dist-info"}
    libraries = {name for name in names if name.endswith(".so")}
    assert libraries == {f"modelet/backends/onnx/kernels/{name}" for name in kernels}


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_the_wheel_is_pure_and_the_build_says_so(compiler, tmp_path):
    build = (sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path)

    result = run(*build, cwd=ROOT, env={**os.environ, "CC": compiler})

    assert [each.name for each in tmp_path.iterdir()] == [f"modelet-{VERSION}-py3-none-any.whl"]
    assert "kernels did not compile. Install gcc" in result.stderr


def test_the_released_chart_runs_the_images_that_are_pushed(dist, script):
    for name in JOBS["images"]["strategy"]["matrix"]["image"]:
        for architecture in ("amd64", "arm64"):
            script("publish-image", name, ARCHITECTURE=architecture)

    calls = script("publish")

    joined = dict(re.findall(r"imagetools create --tag (\S+) (.*)", calls))
    assert " ".join(joined.values()).split() == re.findall(r"docker push (\S+)", calls)
    (chart,) = dist.glob("*.tgz")
    as_a_subchart = {"global": {"imageRegistry": ""}}
    assert images(MONITORED | as_a_subchart, chart=chart) == list(joined)
    assert f"{REGISTRY}/modelet/operator:{VERSION}" in joined
    assert f"helm push dist/{chart.name} oci://{REGISTRY}/charts\n" in calls
    (release,) = re.findall(rf"gh release create v{VERSION} (.*?) --", calls)
    assert sorted(release.split()) == sorted(f"dist/{each.name}" for each in dist.iterdir())


@pytest.mark.parametrize("name", ["operator", "runtime"])
def test_an_image_is_pushed_only_if_it_runs_the_example(script, name):
    assert "docker push" not in script("publish-image", name, IS_BROKEN="yes", check=False)
    assert "docker push" in script("publish-image", name, IS_TRIED="yes")
