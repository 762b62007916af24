"""A few seconds of the soak test, which is too short to judge anything but answers."""

from tests.soak import inference, model
from tests.soak.run import soaking
from tests.soak.tally import Tally
from tests.support.waiting import eventually


def test_every_answer_is_right_amid_bad_requests_crashes_hangs_kills_and_swaps(tmp_path):
    tally = Tally()
    # At this pace, one round of each kind of request, swap and trouble takes about as long.
    with soaking(tmp_path, tally, rate=100, swap_pause=3, trouble_rest=120, is_brief=True):
        eventually(lambda: tally.faults or not tally.untried(), timeout=120)
    assert not tally.faults, "\n".join(tally.faults)


def test_each_protocols_check_notices_a_version_that_gives_anothers_answers(tmp_path, monkeypatch):
    build = model.build
    monkeypatch.setattr(model, "build", lambda version, *rest: build(version + 1, *rest))
    names = {f"{way.__name__}: small" for way in inference.EVERY_WAY}
    tally = Tally()
    with soaking(tmp_path, tally, rate=400, swap_pause=0):
        eventually(lambda: names.isdisjoint(tally.untried()))
    assert [name for name in names if tally.passed[name]] == []
    assert all("rows are wrong" in fault for fault in tally.faults), tally.faults
