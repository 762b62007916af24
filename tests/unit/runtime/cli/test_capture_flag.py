from pathlib import Path

import pytest

from modelet.cli import capture as capture_module
from modelet.cli.capture import capture_here, refuse_capture_in_models
from modelet.cli.target import Target
from modelet.errors import InvalidSpec
from modelet.server.settings import CaptureSettings
from modelet.spec import InferenceService
from modelet.spec.uri import BucketUri
from tests.support.in_process import sources_at
from tests.support.models import DENSE, write_model
from tests.support.resources import a_service


def here(flag=None, **capture):
    spec = InferenceService.parse(a_service(capture=capture or None)).spec
    return capture_here(flag, Target("iris", [], spec=spec), Path("project"))


def test_a_files_folder_is_beside_it_and_the_flag_replaces_only_that():
    assert here() is None
    assert here(uri="logs", percent=5) == CaptureSettings(Path("project/logs"), 5)
    assert here("mine", uri="pvc://logs", percent=5) == CaptureSettings(Path("mine"), 5)


def test_a_buckets_login_is_not_for_worker_processes(monkeypatch):
    monkeypatch.setattr(capture_module, "SERVER_ONLY", withheld := set())

    assert here("s3://logs/iris") == CaptureSettings(BucketUri("s3", "logs", "iris"), 100)
    assert "AWS_SECRET_ACCESS_KEY" in withheld


@pytest.mark.parametrize("uri", ["pvc://logs", "s3://logs/iris", "az://logs", "file:///logs"])
def test_test_traffic_stays_out_of_the_clusters_records_and_it_says_so(uri, capsys):
    assert here(uri=uri) is None
    assert "This server captures nothing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("pvc://logs", "Only a cluster has the claim"),
        ("hf://a/b", "--capture: uri: must be a path"),
    ],
)
def test_the_flag_names_a_folder_or_a_bucket(flag, message):
    with pytest.raises(InvalidSpec, match=message):
        here(flag)


def test_records_must_not_become_part_of_a_model(tmp_path):
    file, capture = write_model(tmp_path, DENSE), CaptureSettings(tmp_path / "logs")

    refuse_capture_in_models(capture, sources_at(file))
    with pytest.raises(InvalidSpec, match="is in the folder of model 'm'"):
        refuse_capture_in_models(capture, sources_at(tmp_path))
