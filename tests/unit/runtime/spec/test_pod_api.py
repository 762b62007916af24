import pytest

from modelet.spec import InvalidSpec, pod_api
from modelet.spec.model import Model
from modelet.spec.pod_api import Failure, Fetched, PodSettings


def test_a_report_keeps_its_released_form():
    assert Fetched(digests=["d", None]).encode() == b'{"format":1,"digests":["d",null]}'
    assert Failure(reason="R", message="m").encode() == b'{"format":1,"reason":"R","message":"m"}'


@pytest.mark.parametrize("filler", ["a", "🌸", '"', "\x00"])
def test_a_long_failure_is_cut_to_fit_and_stays_readable(filler):
    encoded = Failure(reason="ModelLoadFailed", message="Cause " + filler * 10_000).encode()

    assert pod_api.MAX_REPORT_BYTES / 2 < len(encoded) <= pod_api.MAX_REPORT_BYTES
    assert Failure.decode(encoded.decode()).message.startswith("Cause ")


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Segmentation fault",
        '{"format":1,"digests":["d"]}',
        '{"format":2,"reason":"R","message":"m"}',
    ],
)
def test_any_other_termination_message_is_no_failure_report(message):
    assert Failure.decode(message) is None


def test_a_report_from_a_newer_image_is_understood():
    assert Fetched.decode('{"format":1,"digests":["d"],"contract":"c"}').digests == ["d"]


def test_the_digests_of_many_models_end_early_and_stay_in_order():
    digests = [f"sha256:{number:064}" for number in range(64)]

    encoded = Fetched(digests=digests).encode()

    assert len(encoded) <= pod_api.MAX_REPORT_BYTES
    assert Fetched.decode(encoded.decode()).digests == digests[:27]


def test_a_setting_from_a_newer_operator_is_refused_rather_than_ignored():
    settings = {"format": 1, "name": "n", "revision": "r", "models": [{"uri": "u", "novel": 1}]}

    with pytest.raises(InvalidSpec, match=r"models\[0\]\.novel: unknown field"):
        PodSettings.parse(settings)


def test_the_grace_period_outlasts_the_drain_and_the_slowest_request():
    slow = Model.parse({"uri": "u", "inference": {"timeoutSeconds": 120.5}})

    assert pod_api.grace_period_seconds([Model(uri="u"), slow]) > pod_api.DRAIN_SECONDS + 120.5
