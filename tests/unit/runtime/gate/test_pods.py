"""One revision's pods, one after another, with what the operator would pass between them."""

import itertools
import json
import os
import shutil

import numpy as np
import onnx
import pytest

from modelet.cli import pod
from modelet.errors import (
    ContractBroken,
    DigestMismatch,
    ModelLoadFailed,
    PackagesNotInstalled,
    PinLost,
    RecordsUnreadable,
    ReplayFailed,
)
from modelet.gate.pin import pin_of
from modelet.loading.stages import load_version
from modelet.loading.versions import manager
from modelet.packages import Packages
from modelet.server import run
from modelet.server.status import status_document
from modelet.spec import pod_api
from modelet.storage.digest import digest_of
from modelet.transport import listeners
from tests.support.models import constant, identity, write_model
from tests.support.paths import ROOT
from tests.support.replay import adds, write_records
from tests.support.stores.fetching import write_files
from tests.support.stores.site import Reply


@pytest.fixture
def volume(tmp_path):
    return tmp_path / "SOURCE_FOLDER/pvc/models"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives what the operator learns of a pod, and the versions that its server would serve."""
    monkeypatch.setenv(pod_api.CONTRACT_SOURCE_VARIABLE, "server")
    for name in ("SETTINGS_FILE", "REVISION_CONFIG_FILE", "SOURCE_FOLDER", "TERMINATION_LOG"):
        monkeypatch.setattr(pod_api, name, tmp_path / name)
    monkeypatch.setattr(pod_api, "NAMESPACE_FILE", tmp_path / "namespace")
    pod_api.NAMESPACE_FILE.write_text("ml")
    for name in ("HTTP_PORT", "GRPC_PORT", "ADMIN_PORT"):
        monkeypatch.setattr(pod_api, name, 0)
    monkeypatch.setattr(listeners, "every_address", lambda: "127.0.0.1")
    numbers, served, status = itertools.count(), [], {}

    async def note(catalog, *_):
        served[:] = [each.version for each in catalog.versions()]
        status.update(status_document(catalog, None))

    monkeypatch.setattr(run, "_serve", note)
    monkeypatch.setattr(run, "keep_buffers_for_reuse", lambda size: None)

    def start(model=None, *, packages=(), meanwhile=lambda: None, **config):
        monkeypatch.setattr(pod_api, "STAGING_FOLDER", tmp_path / f"staging-{next(numbers)}")
        pod_api.STAGING_FOLDER.mkdir()
        models = [{"uri": "pvc://models", **(model or {})}]
        settings = {"format": 1, "name": "m", "revision": "7f3a9c1b", "models": models}
        pod_api.SETTINGS_FILE.write_text(json.dumps(settings | {"packages": packages}))
        pod_api.REVISION_CONFIG_FILE.write_text(
            pod_api.RevisionConfig(**config).model_dump_json(by_alias=True)
        )
        pod.fetch()
        report = pod_api.Fetched.decode(pod_api.TERMINATION_LOG.read_text())
        meanwhile()
        pod.serve()
        contract = report.contract or status["contract"]
        return report.model_copy(update={"contract": contract}), served.copy()

    return start


def test_a_first_pod_loads_once_unless_its_report_is_to_have_the_contract(
    start, volume, monkeypatch
):
    write_model(volume / "1", constant(1))
    write_model(volume / "2", constant(2))
    loads = []

    def counted(source, version, *others, **options):
        loads.append(version)
        return load_version(source, version, *others, **options)

    monkeypatch.setattr(manager, "load_version", counted)
    from_server, _ = start()
    assert (loads, from_server.contract_in_status) == ([2], True)

    monkeypatch.delenv(pod_api.CONTRACT_SOURCE_VARIABLE)  # As under an earlier operator.
    from_fetch, _ = start()
    assert (loads, from_fetch.contract_in_status) == ([2, 2, 2], False)
    assert from_fetch.contract == from_server.contract


def test_a_later_pod_refuses_bytes_that_were_overwritten(start, volume):
    write_model(volume, constant(1))
    first, _ = start()
    assert start(pin=first.pin)[0].pin == first.pin

    write_model(volume, constant(2))
    with pytest.raises(PinLost, match="pvc://models no longer holds"):
        start(pin=first.pin)
    assert pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text()).reason == "PinLost"


@pytest.mark.parametrize("content", [constant(2), None])
def test_a_server_that_restarts_refuses_a_volume_that_has_changed(start, volume, content):
    model = write_model(volume, constant(1))
    with pytest.raises(PinLost):
        start(meanwhile=lambda: write_model(volume, content) if content else model.write_text("x"))


def test_bytes_that_the_user_pinned_are_never_replaced_by_a_new_revision(start, volume):
    write_model(volume, constant(1))
    model = {"digest": digest_of(volume)}
    first, _ = start(model)
    write_model(volume, constant(2))
    with pytest.raises(DigestMismatch):
        start(model, pin=first.pin)


def test_a_later_pod_takes_the_version_that_the_first_took_unless_versions_are_polled(
    start, volume
):
    write_model(volume / "1", constant(1))
    polled = {"versions": {"pollSeconds": 60}}
    pins = start()[0].pin, start(polled)[0].pin
    write_model(volume / "2", constant(2))

    assert start(pin=pins[0])[1] == [1]
    assert start(polled, pin=pins[1])[1] == [2]
    shutil.rmtree(volume / "1")
    with pytest.raises(PinLost):
        start(pin=pins[0])


def test_a_pod_refuses_itself_if_it_would_break_the_contract_that_it_is_given(start, volume):
    write_model(volume, constant(1))
    keep = pod_api.RequiredContract(revision="0123abcd", contract=start()[0].contract)
    write_model(volume, constant(2))
    start(keep=keep)

    write_model(volume, identity("double"))
    with pytest.raises(ContractBroken):
        start(keep=keep)
    message = pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text()).message
    for words in ("revision 0123abcd", 'acceptBreakingRevision: "7f3a9c1b"', "would be float64"):
        assert words in message


def test_a_report_keeps_the_pin_and_the_contract_however_many_models_there_are():
    locators = [{"digest": f"sha256:{number:064}"} for number in range(64)]
    pin, contract = (
        pod_api.Pin(digest="0" * 64, locators=locators),
        "c" * pod_api.MAX_CONTRACT_BYTES,
    )
    encoded = pod_api.Fetched(digests=["d" * 71] * 64, pin=pin, contract=contract).encode()
    report = pod_api.Fetched.decode(encoded.decode())
    assert len(encoded) <= pod_api.MAX_REPORT_BYTES
    assert (report.pin.digest, report.contract) == (pin.digest, contract)


def test_a_report_with_no_room_for_the_locators_keeps_the_version_numbers():
    locators = [{f"m/7/file-{number}": "v" * 80 for number in range(24)}]
    pin = pod_api.Pin(digest="0" * 64, locators=locators, newest={"m": 7})
    report = pod_api.Fetched.decode(pod_api.Fetched(digests=[None], pin=pin).encode().decode())
    assert (report.pin.locators, report.pin.newest) == ([], {"m": 7})


def test_a_report_with_no_room_for_the_fallbacks_leaves_them_unknown_and_not_empty():
    numbers = {f"model-{number}": 7 for number in range(100)}
    pin = pod_api.Pin(digest="0" * 64, newest=numbers, oldest=numbers)
    report = pod_api.Fetched.decode(pod_api.Fetched(digests=[None], pin=pin).encode().decode())
    assert (report.pin.oldest, report.pin.newest) == (None, numbers)


def test_weights_beside_a_lone_file_are_pinned_with_it(start, volume):
    graph = onnx.load(write_model(volume, constant(1)))
    weights = onnx.numpy_helper.from_array(np.ones(1, np.float32), "weights")
    graph.graph.initializer.append(weights)
    onnx.save(
        graph, volume / "model.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    model = {"uri": "pvc://models/model.onnx"}
    pin = start(model)[0].pin
    (volume / "notes.txt").write_text("No part of the model.")
    start(model, pin=pin)

    (volume / "w").write_bytes(bytes(4))
    with pytest.raises(PinLost):
        start(model, pin=pin)


CLASSIFIER = {"signatures": [{"name": "s", "method": "Classify", "classLabelsFile": "labels.txt"}]}


@pytest.mark.parametrize(
    ("folder", "model"),
    [("", {"uri": "pvc://models/model.onnx", **CLASSIFIER}), ("1", CLASSIFIER), ("1", {})],
    ids=["beside a lone file", "shared by versions", "named in config.pbtxt"],
)
def test_labels_that_the_digest_does_not_cover_are_pinned_too(start, volume, folder, model):
    write_model(volume / folder, identity("float", "[N, 2]"))
    if not model:
        (volume / "config.pbtxt").write_text('output {name: "y" label_filename: "labels.txt"}')
    (volume / "labels.txt").write_text("cat\ndog")
    pin = start(model)[0].pin
    start(model, pin=pin)

    (volume / "labels.txt").write_text("dog\ncat")
    with pytest.raises(PinLost):
        start(model, pin=pin)


def test_the_contract_is_that_of_the_version_that_serves_when_a_newer_one_fails_a_check(
    start, volume
):
    expect = {"response": {"predictions": [2]}}
    model = {"checks": [{"name": "adds", "request": {"instances": [1]}, "expect": expect}]}
    write_model(volume / "1", constant(1))
    contract = start(model)[0].contract

    write_model(volume / "2", identity("double"))
    report, served = start(model)
    assert (served, report.contract) == ([1], contract)


def test_a_later_pod_installs_the_versions_that_the_first_got(start, volume, index):
    write_model(volume, constant(1))
    index.add("greeter", "1.0", requires=["words"])
    old = index.add("words", "1.0")
    pin = start(packages=["greeter"])[0].pin
    index.add("words", "2.0")

    assert start(packages=["greeter"], pin=pin)[0].pin == pin
    assert not any("words-2.0" in path for path in index.site.paths())

    del index.files[old]
    with pytest.raises(PinLost, match="no longer gives the versions"):
        start(packages=["greeter"], pin=pin)
    index.site.respond = lambda request: Reply(503)
    with pytest.raises(PackagesNotInstalled):  # An outage does not cost the revision its pin.
        start(packages=["greeter"], pin=pin)
    failure = pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text())
    assert (failure.reason, "greeter" in failure.message) == ("PackagesNotInstalled", True)


def test_packages_run_only_in_the_servers_workers(start, volume, index, tmp_path, monkeypatch):
    monkeypatch.delenv(pod_api.CONTRACT_SOURCE_VARIABLE)
    ran = tmp_path / "ran"
    seen = "os.getpid(), 'UV_DEFAULT_INDEX' in os.environ"
    note = f"import os; print({seen}, file=open({str(ran)!r}, 'a'))"
    index.add("eager", "1.0", files={"eager.pth": note, "sitecustomize.py": note})
    write_model(volume, constant(1))

    def has_not_run():
        assert not ran.exists()

    report, _ = start(packages=["eager"], meanwhile=has_not_run)

    pids, had_index = zip(*map(str.split, ran.read_text().splitlines()), strict=True)
    assert (str(os.getpid()) in pids, set(had_index)) == (False, {"False"})
    assert report.contract == start()[0].contract


@pytest.mark.parametrize(
    ("name", "content", "model"),
    [
        ("model.pkl", "cbuiltins\nopen\n(V{}\nVw\ntR.", {"allowPickle": True}),
        ("model.py", "open('{}', 'w')", {"entrypoint": "model:Absent"}),
    ],
    ids=["pickle", "Python"],
)
def test_a_models_code_runs_only_after_the_fetch(
    start, volume, tmp_path, monkeypatch, name, content, model
):
    monkeypatch.delenv(pod_api.CONTRACT_SOURCE_VARIABLE)
    ran, after_the_fetch = tmp_path / "ran", []
    start_of_pickle = b"\x80\x02" if name.endswith("pkl") else b""
    write_files(volume, {name: start_of_pickle + content.format(ran).encode()})

    with pytest.raises(ModelLoadFailed):
        start(model, meanwhile=lambda: after_the_fetch.append(ran.exists()))

    assert (after_the_fetch, ran.exists()) == ([False], True)


def test_a_package_that_breaks_the_worker_itself_is_named(start, volume, index):
    index.add("numpy", "99.0", files={"numpy.py": "raise ImportError"})
    write_model(volume, constant(1))

    with pytest.raises(ModelLoadFailed, match=r"spec.runtime.packages .* 'numpy==99.0'"):
        start(packages=["numpy==99.0"])


@pytest.mark.parametrize(("count", "fits"), [(100, True), (1000, False)])
def test_a_report_keeps_the_packages_while_they_fit_and_always_their_digest(count, fits):
    lines = (ROOT / "requirements/dev.txt").read_text().splitlines()
    versions = [line.split()[0] + "0" * copy for copy in range(10) for line in lines][:count]
    packages = Packages(ROOT, tuple(versions))
    pin = pin_of([], [{"commit": "c"}], packages=packages)

    encoded = pod_api.Fetched(digests=["d" * 71], pin=pin, contract="c" * 200).encode()

    kept = pod_api.Fetched.decode(encoded).pin
    assert kept == (pin if fits else pin.model_copy(update={"packages": None}))
    assert len(encoded) <= pod_api.MAX_REPORT_BYTES


REPLAY = {"replay": {"uri": "pvc://logs/m"}}
POLLED = REPLAY | {"versions": {"pollSeconds": 60}}


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "SOURCE_FOLDER/pvc/logs").mkdir(parents=True)
    return folder / "m"


def own_verdicts():
    text = (pod_api.STAGING_FOLDER / "verdicts.json").read_text()
    return pod_api.RevisionConfig.decode(text).replay


def test_replay_refuses_a_first_pod_and_is_not_repeated_once_the_revision_is_pinned(
    start, volume, logs
):
    write_records(logs, adds(1, request_id="one"))
    write_model(volume, constant(2))
    with pytest.raises(ReplayFailed):
        start(REPLAY)
    failure = pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text())
    assert (failure.reason, "'one'" in failure.message) == ("ReplayFailed", True)

    write_model(volume, constant(1))
    first, _ = start(REPLAY)
    write_records(logs, adds(7)).write_bytes(b"damaged")
    pod.serve()  # The same container, restarted before the operator has pinned anything.
    assert start(REPLAY, pin=first.pin)[1] == [1]
    with pytest.raises(RecordsUnreadable):
        start(REPLAY)


def test_no_older_version_stands_in_for_one_that_is_refused_and_not_polled(start, volume, logs):
    write_records(logs, adds(1))
    for version in (1, 2):
        write_model(volume / str(version), constant(version))
    with pytest.raises(ReplayFailed, match="agrees on 0 of 1"):
        start(REPLAY)


def test_a_later_pod_does_not_serve_a_version_that_the_first_could_not_load(
    start, volume, logs, monkeypatch
):
    write_records(logs, adds(1))
    for version in (1, 2):
        write_model(volume / str(version), constant(version))

    def short_of_memory(source, version, *others, **options):
        if version == 2:
            raise ModelLoadFailed("No memory.")
        return load_version(source, version, *others, **options)

    with monkeypatch.context() as patch:
        patch.setattr(manager, "load_version", short_of_memory)
        first, _ = start(REPLAY)
    assert start(REPLAY, pin=first.pin, replay=own_verdicts())[1] == [1]


def test_a_later_pod_serves_the_polled_version_that_passed_and_no_other(start, volume, logs):
    write_records(logs, adds(1))
    for version in (1, 2):
        write_model(volume / str(version), constant(version))
    first, served = start(POLLED)
    assert served == [1]
    known = {"pin": first.pin, "replay": own_verdicts()}

    assert start(POLLED, **known)[1] == [1]
    write_records(logs, adds(7)).write_bytes(b"damaged")
    assert start(POLLED, **known)[1] == [1]


def test_a_later_pod_that_was_told_no_verdict_serves_what_the_records_show_to_have_served(
    start, volume, logs
):
    write_model(volume / "1", constant(1))
    first, _ = start(POLLED)
    digest = own_verdicts()["m"][0].digest
    write_model(volume / "2", constant(2))
    write_records(logs, adds(1, digest=digest, revision="another"), adds(7))
    with pytest.raises(ReplayFailed):
        start(POLLED, pin=first.pin)

    # The newest records are of a version that has been withdrawn since.
    write_records(logs, adds(1, digest=digest, revision="7f3a9c1b"), adds(7))
    assert start(POLLED, pin=first.pin)[1] == [1]
