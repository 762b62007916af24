"""The commands, on a file with a pipeline."""

import json
from pathlib import Path

import pytest
import yaml

from modelet.errors import CheckFailed, ContractBroken
from modelet.spec.files import dump_yaml
from tests.support.cli import modelet
from tests.support.models import constant, write_model
from tests.support.pipelines import chain
from tests.support.resources import several

CHECK = {"name": "c", "request": {"instances": [0]}, "expect": {"response": {"predictions": [11]}}}


def write(file="service.yaml", *, ten="ten.onnx", **spec):
    write_model(Path(), constant(1), "one.onnx")
    write_model(Path(), constant(10), "ten.onnx")
    models = {"name": "one", "uri": "one.onnx"}, {"name": "ten", "uri": ten}
    Path(file).write_text(dump_yaml([several(*models, **spec)]))
    return file


def test_inspect_shows_its_steps_and_signature():
    shown = " ".join(modelet("inspect", write(pipelines=[chain("one", "ten")])).stdout.split())

    assert "Pipeline p Digest sha256:" in shown
    assert "ten ten version 1 serving_default x from one.y" in shown


def test_check_runs_its_checks_and_holds_it_to_its_contract():
    old = write("old.yaml", pipelines=[chain("one", "ten", checks=[CHECK])])
    wrong = write("wrong.yaml", pipelines=[chain("ten", checks=[CHECK])])
    renamed = write("renamed.yaml", pipelines=[chain("one", "ten", name="q")])

    assert "Checks run: 1. It keeps" in modelet("check", old, "--against", old).stdout
    with pytest.raises(CheckFailed, match="Check 'c' of pipeline 'p' failed"):
        modelet("check", wrong)
    with pytest.raises(ContractBroken, match="'p' is gone"):
        modelet("check", renamed, "--against", old)


def test_deploy_tries_it_here_unless_a_model_is_only_in_the_cluster():
    wrong = [chain("ten", checks=[CHECK])]

    with pytest.raises(CheckFailed, match="of pipeline 'p' failed"):
        modelet("deploy", "--dry-run", write(pipelines=wrong))
    planned = modelet("deploy", "--dry-run", write(pipelines=wrong, ten="pvc://models/ten.onnx"))

    assert list(yaml.safe_load_all(planned.stdout))[-1]["spec"]["pipelines"] == wrong


def test_score_takes_it_for_a_model():
    Path("in.csv").write_text("x\n1\n2\n")

    modelet(
        "score", write(pipelines=[chain("one", "ten")]), "in.csv", "-o", "out.jsonl", "--model", "p"
    )

    rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [row["y"] for row in rows] == [12, 13]
