"""Names from a model stay text in what the commands print."""

import json
import os
import subprocess
import unicodedata

import pytest
import yaml

from modelet.cli.deploy.kubectl import DeployFailed, Kubectl, say
from modelet.cli.deploy.plan import Service
from modelet.cli.deploy.summary import announce, request_to_try
from modelet.cli.description import Description
from modelet.cli.init.template import render
from modelet.errors import StartupError
from modelet.spec import read_services
from modelet.spec.pod_api import Failure
from modelet.spec.status import Status
from modelet.spec.tensorflow import TensorflowServing
from tests.support.cli import modelet
from tests.support.in_process import serve_in_process
from tests.support.models import constant, parse, write_model
from tests.support.odd_names import ODD, write_odd_model
from tests.support.resources import a_service
from tests.support.server import MODELET

LATIN_1 = os.fsdecode(b"caf\xe9")


def assert_printable(text):
    assert [char for char in text if not char.isprintable() and char != "\n"] == []


def test_inspect_shows_markup_as_it_is_and_escapes_the_rest(tmp_path):
    shown = modelet("inspect", write_odd_model(tmp_path / ODD / "1").parents[2]).stdout

    assert_printable(shown)
    assert shown.count("[bold red]") >= 3


@pytest.mark.parametrize(
    "name", [ODD, "a\nb: c", "a\x85b", "a\u2028b: c", "a # b", "long " * 40 + "name"]
)
def test_init_writes_a_file_that_names_the_same_nodes(tmp_path, name):
    written = modelet("init", write_odd_model(tmp_path / name, name)).stdout
    (tmp_path / "service.yaml").write_text(written)

    assert {char for char in written if unicodedata.category(char) == "Cc"} == {"\n"}
    (service,) = read_services(tmp_path / "service.yaml")
    assert service.spec.model.ordered_input_nodes == [name]
    assert service.spec.model.uri == str(tmp_path / name / "model.onnx")


def test_a_colon_in_a_bare_models_name_becomes_a_dash(tmp_path):
    model = write_model(tmp_path, constant(1), "fraud:v2.onnx")

    assert modelet("inspect", model).stdout.startswith("Model fraud-v2,")
    assert yaml.safe_load(modelet("init", model).stdout)["metadata"]["name"] == "fraud-v2"
    assert "name: fraud-v2" in modelet("deploy", "--dry-run", model).stdout


@pytest.mark.parametrize("command", ["serve --port=0", "inspect", "init", "deploy --dry-run"])
@pytest.mark.parametrize(
    ("file", "target", "words"),
    [
        ("all/fraud:v2/1/m.onnx", "all", "'fraud:v2' cannot be part of URLs"),
        (f"all/{LATIN_1}/1/m.onnx", "all", "'caf.udce9' cannot be part of URLs"),
        (f"{LATIN_1}/m.onnx", LATIN_1, "'caf.udce9' is not UTF-8"),
        (f"m/{LATIN_1}.onnx", "m", "/m/caf.udce9.onnx' is not UTF-8"),
    ],
    ids=["colon", "Latin-1 model", "Latin-1 target", "Latin-1 file"],
)
def test_a_name_that_cannot_be_served_is_to_be_renamed(tmp_path, command, file, target, words):
    write_model((tmp_path / file).parent, constant(1), (tmp_path / file).name)

    with pytest.raises(StartupError, match=f"{words}.*Rename"):
        modelet(*command.split(), target)


def test_init_keeps_a_note_within_its_comment():
    noted, plain = (
        render(Description("m", {"uri": "m.onnx"}, notes=notes), with_digest=False)
        for notes in ([ODD], [])
    )

    assert "[bold red]" in noted
    assert_printable(noted)
    assert yaml.safe_load(noted) == yaml.safe_load(plain)


def test_a_shell_hands_curl_the_request_that_deploy_means(tmp_path):
    client = serve_in_process(write_odd_model(tmp_path / "models" / ODD / "1").parents[2])
    catalog = client.manager.catalog
    command = request_to_try(ODD, catalog.first.source.spec, catalog, TensorflowServing())
    assert_printable(command)

    script = f"curl() {{ printf '%s\\0' \"$@\"; }}\n{command}"
    ran = subprocess.run(["sh", "-c", script], capture_output=True, check=True)
    url, _, _, _, body, _ = ran.stdout.decode().split("\0")

    assert json.loads(body) == {"instances": [{ODD: 0.5}]}
    assert client.post(url, content=body).json() == {"predictions": [0.5]}
    assert not (tmp_path / "made").exists()


def test_what_a_cluster_says_of_a_model_cannot_steer_the_terminal(capsys):
    said = {"status": "True", "reason": "Serving", "message": ODD}
    said |= {"observedGeneration": 1, "lastTransitionTime": ""}
    conditions = [{"type": kind, **said} for kind in ("Ready", "CanaryServing")]
    status = Status.parse({"conditions": conditions, "readyReplicas": 1, "url": "http://iris"})
    say(ODD)

    for text in (
        announce(Kubectl(None, None), Service(a_service(), [], None), status),
        str(DeployFailed(ODD)),
        capsys.readouterr().err,
    ):
        assert "[bold red]" in text
        assert_printable(text)


def test_a_name_that_the_runtime_quotes_in_its_error_is_escaped(tmp_path):
    model = parse(constant(1))
    model.graph.node[0].input[0] = "in\x1b[2J"

    failed = subprocess.run([MODELET, "inspect", write_model(tmp_path, model)], capture_output=True)

    assert rb"in\x1b[2J" in failed.stderr
    assert_printable(Failure.decode(Failure(reason="R", message="in\x1b[2J").encode()).message)
