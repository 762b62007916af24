import pytest

from modelet.spec import InvalidSpec, handoff
from modelet.spec.handoff import Failure, Fetched, PodSettings
from modelet.spec.model import Model


def test_a_report_keeps_its_released_form():
    assert Fetched(digest="sha256:1").encode() == b'{"format":1,"digest":"sha256:1"}'
    assert Failure(reason="R", message="m").encode() == b'{"format":1,"reason":"R","message":"m"}'


@pytest.mark.parametrize("filler", ["a", "🌸", '"', "\x00"])
def test_a_long_failure_is_cut_to_fit_and_stays_readable(filler):
    encoded = Failure(reason="ModelLoadFailed", message="Cause " + filler * 10_000).encode()

    assert handoff.MAX_REPORT_BYTES / 2 < len(encoded) <= handoff.MAX_REPORT_BYTES
    assert Failure.decode(encoded.decode()).message.startswith("Cause ")


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Segmentation fault",
        '{"format":1,"digest":"d"}',
        '{"format":2,"reason":"R","message":"m"}',
    ],
)
def test_any_other_termination_message_is_no_failure_report(message):
    assert Failure.decode(message) is None


def test_a_report_from_a_newer_image_is_understood():
    assert Fetched.decode('{"format":1,"digest":"d","contract":"c"}').digest == "d"


def test_a_setting_from_a_newer_operator_is_refused_rather_than_ignored():
    settings = {"format": 1, "name": "n", "revision": "r", "model": {"uri": "u", "novel": True}}

    with pytest.raises(InvalidSpec, match=r"model\.novel: unknown field"):
        PodSettings.parse(settings)


def test_the_grace_period_outlasts_the_drain_and_the_slowest_request():
    model = Model.parse({"uri": "u", "inference": {"timeoutSeconds": 120.5}})

    assert handoff.grace_period_seconds(model) > handoff.DRAIN_SECONDS + 120.5
