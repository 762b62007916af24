import re

import pytest

from modelet.cli.target import read_target
from modelet.errors import (
    CheckFailed,
    ContractBroken,
    InvalidSpec,
    ModelNotFound,
    RecordsUnreadable,
    ReplayFailed,
    StartupError,
)
from modelet.spec import read_services
from modelet.spec.files import dump_yaml
from modelet.spec.revision import canary_revision_of, revision_of
from tests.support.cli import modelet
from tests.support.models import constant, identity, write_model
from tests.support.replay import adds, write_records
from tests.support.resources import a_service

ADDS_TWO = {
    "name": "two",
    "request": {"instances": [1]},
    "expect": {"response": {"predictions": [3]}},
}


@pytest.fixture
def service(tmp_path):
    def service(name, graph, uri=None, **spec):
        write_model(tmp_path, graph, f"{name}.onnx")
        path = tmp_path / f"{name}.yaml"
        path.write_text(dump_yaml([a_service(uri=uri or f"{name}.onnx", **spec)]))
        return path

    return service


def test_it_prints_the_revision_that_a_cluster_would_make_of_the_file(service):
    file = service("m", constant(2), "pvc://models/m.onnx", model={"checks": [ADDS_TWO]}, gpu={})
    said = modelet(
        "check", file, "--model-uri", file.with_suffix(".onnx"), "--device", "cpu"
    ).stdout
    assert said.startswith(f"Revision {revision_of(read_services(file)[0])} passes. Checks run: 1.")


def test_a_wrong_answer_is_refused(service):
    with pytest.raises(CheckFailed, match=r"is refused. Check 'two'.* expected 3 .* got 4"):
        modelet("check", service("m", constant(3), model={"checks": [ADDS_TWO]}))


def test_a_newest_version_that_fails_is_refused_though_a_pod_would_serve_an_older_one(
    service, tmp_path
):
    for version in (2, 3):
        write_model(tmp_path / "versions" / str(version), constant(version))
    with pytest.raises(StartupError, match="Version 3 of model 'iris' would take no traffic"):
        modelet("check", service("m", constant(2), "versions", model={"checks": [ADDS_TWO]}))


def test_a_break_is_refused_with_the_value_that_lets_it_through(service):
    old, graph = service("old", constant(2)), identity("double")
    assert "keeps" in modelet("check", service("new", constant(3)), "--against", old).stdout
    with pytest.raises(ContractBroken, match="float64") as caught:
        modelet("check", service("new", graph), "--against", old)
    accept = re.search(r'acceptBreakingRevision: "(\w+)"', str(caught.value))[1]

    for rollout in ({"acceptBreakingRevision": accept}, {"checkContract": False}):
        said = modelet("check", service("new", graph, rollout=rollout), "--against", old).stdout
        assert f"Revision {accept} passes" in said
        assert "not compared" in said
    with pytest.raises(ContractBroken):
        another = service("new", graph, rollout={"acceptBreakingRevision": "0123abcd"})
        modelet("check", another, "--against", old)


def test_the_old_file_may_need_a_local_copy_too(service):
    old, new = service("old", constant(2), "pvc://models/m.onnx"), service("new", constant(3))
    with pytest.raises(ModelNotFound, match="--against-model-uri"):
        modelet("check", new, "--against", old)
    modelet("check", new, "--against", old, "--against-model-uri", old.with_suffix(".onnx"))


def test_the_files_may_have_any_name(service):
    old, new = service("old", constant(2)), service("new", constant(3))
    old, new = (each.rename(each.with_suffix(".yaml.rendered")) for each in (old, new))
    assert "keeps" in modelet("check", new, "--against", old).stdout


def test_checks_that_are_too_large_for_a_pod_are_refused(service):
    many = {"request": {"instances": [1] * 20_000}}
    large = ADDS_TWO | many | {"expect": {"response": {"predictions": [3] * 20_000}}}
    with pytest.raises(InvalidSpec, match="checksFile"):
        modelet("check", service("m", constant(2), model={"checks": [large]}))


def test_a_null_is_dropped_from_a_check_as_a_cluster_drops_it(service):
    signatures = [{"name": "serving_default", "inputs": [{"name": "x", "nullAs": 1}]}]

    def with_request(request):
        model = {"signatures": signatures, "checks": [ADDS_TWO | {"request": request}]}
        return service("m", constant(2), model=model)

    modelet("check", with_request('{"instances": [{"x": null}]}'))
    with pytest.raises(CheckFailed, match="not answered"):
        modelet("check", with_request({"instances": [{"x": None}]}))


@pytest.fixture
def with_canary(service, tmp_path):
    def with_canary(graph, *, uri=None, canary=None, **spec):
        write_model(tmp_path, graph, "next.onnx")
        model = {"uri": "next.onnx", **(canary or {})}
        return service("m", constant(2), uri, canary={"percent": 10, "model": model}, **spec)

    return with_canary


def test_a_clusters_file_gives_both_revisions_from_local_copies(with_canary, tmp_path):
    file = with_canary(constant(3), uri="pvc://m/1", canary={"uri": "pvc://m/2"}, gpu={})
    flags = ("--model-uri", tmp_path / "m.onnx", "--device", "cpu")
    (written,) = read_services(file)
    revision = canary_revision_of(written.as_canary(), stable=revision_of(written))

    with pytest.raises(ModelNotFound, match=f"Canary revision {revision}.*--canary-model-uri"):
        modelet("check", file, *flags)
    said = modelet("check", file, *flags, "--canary-model-uri", tmp_path / "next.onnx").stdout

    stable, canary = said.splitlines()
    assert stable.startswith(f"Revision {revision_of(written)} passes.")
    assert canary.startswith(f"Canary revision {revision} passes.")


def test_a_canary_must_pass_the_stable_models_checks_unless_it_has_its_own(with_canary):
    model = {"checks": [ADDS_TWO]}
    with pytest.raises(CheckFailed, match=r"Canary revision \w+ is refused. Check 'two'"):
        modelet("check", with_canary(constant(3), model=model))

    own = {"checks": [ADDS_TWO | {"expect": {"response": {"predictions": [4]}}}]}
    said = modelet("check", with_canary(constant(3), model=model, canary=own)).stdout
    assert said.count("Checks run: 1.") == 2


def test_a_canary_keeps_the_stable_contract_unless_its_own_revision_is_accepted(with_canary):
    graph = identity("double")
    with pytest.raises(ContractBroken, match=r"Canary revision.*float64") as caught:
        modelet("check", with_canary(graph))
    stable, accept = re.search(r'callers of revision (\w+).*"(\w{8})"', str(caught.value)).groups()

    for rollout in ({"acceptBreakingRevision": accept}, {"checkContract": False}):
        said = modelet("check", with_canary(graph, rollout=rollout)).stdout
        assert f"Canary revision {accept} passes" in said
    with pytest.raises(ContractBroken):
        modelet("check", with_canary(graph, rollout={"acceptBreakingRevision": stable}))


def test_the_old_files_canary_is_not_what_callers_rely_on(service, with_canary):
    old = with_canary(identity("double"), rollout={"checkContract": False})

    with pytest.raises(ContractBroken):
        modelet("check", service("promoted", identity("double")), "--against", old)


def test_a_canarys_flag_with_no_canary_is_refused(service):
    with pytest.raises(InvalidSpec, match=r"has no spec\.canary"):
        modelet("check", service("m", constant(2)), "--canary-model-uri", "m.onnx")


def test_it_gives_the_verdict_of_replay(service, tmp_path):
    replay = {"model": {"replay": {"uri": "logs"}}}
    right = service("right", constant(1), **replay)
    assert "as it had no recorded requests yet." in modelet("check", right).stdout

    write_records(tmp_path / "logs", adds(1, model="iris", request_id="one"))
    assert "'iris' agreed on 1 of 1 recorded requests (100%)." in modelet("check", right).stdout
    with pytest.raises(ReplayFailed, match=r"is refused. Model 'iris' agrees on 0 of 1 .* 'one'"):
        modelet("check", service("wrong", constant(2), **replay))

    canary = {"percent": 1, "model": {"uri": "wrong.onnx"}}
    with pytest.raises(ReplayFailed, match="Canary revision"):
        modelet("check", service("right", constant(1), canary=canary, **replay))


def test_records_on_a_claim_need_a_copy(service, tmp_path):
    file = service("m", constant(1), model={"replay": {"uri": "pvc://logs/iris"}})
    with pytest.raises(RecordsUnreadable, match="--replay-uri"):
        modelet("check", file)
    write_records(tmp_path / "copy", adds(1, model="iris"))
    assert "1 of 1" in modelet("check", file, "--replay-uri", tmp_path / "copy").stdout
    with pytest.raises(InvalidSpec, match=r"There is no \S+cpoy"):
        modelet("check", file, "--replay-uri", tmp_path / "cpoy")
    write_records(tmp_path, adds(1, model="iris")).rename(tmp_path / "flat.jsonl.gz")
    with pytest.raises(InvalidSpec, match="with their date= folders"):
        modelet("check", file, "--replay-uri", tmp_path)
    with pytest.raises(InvalidSpec, match="no effect"):
        modelet("check", service("plain", constant(1)), "--replay-uri", tmp_path)


def test_a_server_here_does_without_records_on_a_claim_and_says_so(service, capsys):
    file = service("m", constant(1), model={"replay": {"uri": "pvc://logs/iris"}})
    assert not read_target(str(file)).without_claimed_records().models[0].replay
    assert "nothing is replayed" in capsys.readouterr().err
